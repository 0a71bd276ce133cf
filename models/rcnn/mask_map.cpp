#include <maskwright/core/ops/execution.h>
#include <maskwright/models/op.h>
#include <maskwright/models/rcnn/heads.h>

namespace maskwright {
namespace {

struct MaskMap : Op {
  exporting::Values to_onnx(const OnnxStep& step) const override {
    return {step.graph.reshape(step.input(), step.output_shapes[0])};
  }
};

}  // namespace

Tensor mask_map(const Rois& rois) {
  const Tensor map = rois.masks.detach().flatten(0, 1).unsqueeze(1).to(execution().dtype);
  return recorded(MaskMap(), {rois.masks}, map);
}

}  // namespace maskwright
