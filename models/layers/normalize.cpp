#include <maskwright/core/ops/maps/resample.h>
#include <maskwright/models/blocks.h>
#include <maskwright/models/onnx_shared.h>

namespace maskwright {

using namespace exporting;

namespace {

struct Normalize : Op {
  explicit Normalize(std::vector<float> deviation) : deviation(std::move(deviation)) {}

  /// The file's input has its offsets taken off and one scale for all channels; this does the rest.
  Values to_onnx(const OnnxStep& step) const override {
    Builder& b = step.graph;
    Value x = step.input();
    if (step.shared.bgr) x = b.gather(x, b.ints({2, 1, 0}), 1);
    std::vector<float> factors;
    for (const float one : deviation) factors.push_back(1 / (step.shared.input_scale * one));
    return {b.op("Mul", {x, b.floats(factors, {1, std::ssize(factors), 1, 1})})};
  }

  Role role() const override { return Role::kImage; }

  std::vector<float> deviation;
};

}  // namespace

Tensor blocks::normalize(const Tensor& images, const ModelSpec& spec) {
  const std::vector<float> mean(spec.pixel_mean.begin(),
                                spec.pixel_mean.begin() + spec.input_channels);
  const std::vector<float> deviation(spec.pixel_std.begin(),
                                     spec.pixel_std.begin() + spec.input_channels);
  return recorded(Normalize(deviation), {images}, ops::normalize(images, mean, deviation));
}

}  // namespace maskwright
