#include <fmt/format.h>

#include <stdexcept>
#include <utility>

#include <maskwright/runtime/thresholds.h>

namespace maskwright {

std::vector<double> thresholds_of(const Predictor& predictor) {
  std::vector<double> thresholds = predictor.thresholds();
  thresholds.resize(predictor.classes().size(), kDefaultThreshold);
  return thresholds;
}

void keep_confident(Detections& detections, std::span<const double> thresholds) {
  for (const Detection& one : detections) {
    if (one.category >= 0 && std::cmp_less(one.category, thresholds.size())) continue;
    throw std::invalid_argument(fmt::format("keep_confident: got {} thresholds, and class {}",
                                            thresholds.size(), one.category));
  }
  std::erase_if(detections,
                [&](const Detection& one) { return one.score < thresholds[one.category]; });
}

}  // namespace maskwright
