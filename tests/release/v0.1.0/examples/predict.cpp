// Finds the objects in one image: example-predict MODEL IMAGE PICTURE
#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include <iostream>

#include <maskwright/core/checkpoint.h>
#include <maskwright/eval/draw.h>
#include <maskwright/eval/inference.h>
#include <maskwright/models/model_predictor.h>

int main(int argc, char** argv) {
  using namespace maskwright;
  if (argc != 4) return 2;
  const auto predictor = make_predictor(read_checkpoint(argv[1]), /*batch_size=*/1);
  cv::Mat image = cv::imread(argv[2]);
  cv::cvtColor(image, image, cv::COLOR_BGR2RGB);

  const Detections found = predict(*predictor, image).detections;
  for (const Detection& object : found) {
    std::cout << predictor->classes()[object.category].name << ' ' << object.score << '\n';
  }
  cv::cvtColor(draw_detections(image, found, predictor->classes()), image, cv::COLOR_RGB2BGR);
  return cv::imwrite(argv[3], image) ? 0 : 1;
}
