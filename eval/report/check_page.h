#pragma once

#include <opencv2/core/mat.hpp>

#include <string>

#include <maskwright/core/spec.h>
#include <maskwright/data/check/check.h>
#include <maskwright/eval/report/html.h>

namespace maskwright::report {

/// What `check` found, with the images whose labels are at fault and some others.
/// sizes: as `describe_sizes` gives them. samples: the contact sheet. Both may be empty.
[[nodiscard]] Page check_page(const Spec& spec, const DataCheck& check, const std::string& sizes,
                              const cv::Mat& samples);

}  // namespace maskwright::report
