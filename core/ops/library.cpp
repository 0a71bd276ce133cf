#include <torch/library.h>

#include <maskwright/core/ops/detection/sampling.h>
#include <maskwright/core/ops/nms.h>
#include <maskwright/core/ops/roi_align.h>

// The ops as torch.ops.maskwright.*, for Python after torch.ops.load_library. Each one picks its
// own device's kernel and brings its own gradient.
namespace maskwright::ops {
namespace {

Tensor roi_align_op(at::TensorList levels, const Tensor& boxes, int64_t output_size,
                    int64_t sampling_ratio, bool aligned, int64_t min_level) {
  return roi_align(levels.vec(), boxes,
                   {static_cast<int>(output_size), static_cast<int>(sampling_ratio), aligned,
                    static_cast<int>(min_level)});
}

Tensor nms_op(const Tensor& boxes, const Tensor& scores, double threshold,
              const std::optional<Tensor>& labels) {
  return nms(boxes, scores, labels.value_or(Tensor()), threshold);
}

std::tuple<Tensor, Tensor, Tensor, Tensor> sample_boxes_op(const Tensor& candidates,
                                                           const Tensor& boxes,
                                                           const Tensor& labels, const Tensor& keys,
                                                           int64_t samples, int64_t max_positives,
                                                           double positive_iou, double negative_iou,
                                                           bool keep_best) {
  const Samples drawn = sample_boxes(
      candidates, {boxes, labels, keys},
      {static_cast<int>(samples), static_cast<int>(max_positives), static_cast<float>(positive_iou),
       static_cast<float>(negative_iou), 0, keep_best});
  return {drawn.indices, drawn.labels, drawn.objects, drawn.target_deltas};
}

}  // namespace

TORCH_LIBRARY(maskwright, library) {
  library.def(
      "roi_align(Tensor[] levels, Tensor boxes, int output_size=7, int sampling_ratio=2, "
      "bool aligned=True, int min_level=2) -> Tensor",
      roi_align_op);
  library.def("nms(Tensor boxes, Tensor scores, float threshold, Tensor? labels=None) -> Tensor",
              nms_op);
  library.def(
      "sample_boxes(Tensor candidates, Tensor boxes, Tensor labels, Tensor keys, int samples=512, "
      "int max_positives=128, float positive_iou=0.5, float negative_iou=0.5, bool keep_best=False)"
      " -> (Tensor indices, Tensor labels, Tensor objects, Tensor deltas)",
      sample_boxes_op);
}

}  // namespace maskwright::ops
