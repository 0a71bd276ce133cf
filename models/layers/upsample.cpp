#include <maskwright/core/ops/maps/resample.h>
#include <maskwright/models/blocks.h>
#include <maskwright/models/layers/spatial.h>

namespace maskwright {

using namespace exporting;

namespace {

/// Bilinear with half-pixel centres, or the nearest.
struct Upsample : Spatial {
  Upsample(int factor, bool bilinear) : factor(static_cast<float>(factor)), bilinear(bilinear) {}

  Values to_onnx(const OnnxStep& step) const override {
    const Attributes nearest{{"mode", "nearest"},
                             {"nearest_mode", "floor"},
                             {"coordinate_transformation_mode", "asymmetric"}};
    const Attributes linear{{"mode", "linear"}, {"coordinate_transformation_mode", "half_pixel"}};
    return {step.op("Resize", {step.input(), Value{}, step.graph.floats({1, 1, factor, factor})},
                    bilinear ? linear : nearest)};
  }

  float factor;
  bool bilinear;
};

}  // namespace

Tensor blocks::upsample(const Tensor& x, int factor, bool bilinear) {
  return recorded(Upsample(factor, bilinear), {x},
                  bilinear ? at::upsample_bilinear2d(x, {x.size(2) * factor, x.size(3) * factor},
                                                     /*align_corners=*/false)
                           : ops::upsample_nearest(x, factor));
}

}  // namespace maskwright
