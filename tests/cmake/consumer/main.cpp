#include <ATen/ops/ones.h>
#include <fmt/format.h>
#include <opencv2/core.hpp>

#include <iostream>

#include <maskwright/core/logging.h>
#include <maskwright/core/ops/tensors.h>
#include <maskwright/train/train.h>

// consumer SPEC RUN_DIR: trains, and uses the libraries that the target brings along.
int main(int, char** argv) {
  maskwright::set_log_level(maskwright::LogLevel::kWarning);
  maskwright::train(maskwright::load_spec(argv[1]), {.run_dir = argv[2]});
  std::cout << fmt::format("{} {}\n", at::ones({2, 3}).sum().item<int>(),
                           cv::countNonZero(cv::Mat::eye(4, 4, CV_8UC1)));
}
