#pragma once

#include <vector>

#include <maskwright/eval/report/errors.h>
#include <maskwright/eval/report/viewer.h>

namespace maskwright::report {

/// One for each of the image's objects, in their order.
[[nodiscard]] std::vector<Shape> object_shapes(const Dataset& dataset, const ImageRecord& record);

struct Judged {
  const Detection* detection = nullptr;
  Verdict verdict;
};

/// The detections in one image, best first, each with what `matching` made of it.
[[nodiscard]] std::vector<Judged> judged_in(int32_t image, const Detections& detections,
                                            const Matching& matching);

/// An image with its labels and the detections that reach `threshold`; its mistakes are marked.
[[nodiscard]] Scene detection_scene(const Dataset& dataset, int32_t image,
                                    const std::vector<Judged>& judged, double threshold);

}  // namespace maskwright::report
