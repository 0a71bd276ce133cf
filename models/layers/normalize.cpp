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
  std::vector<float> mean;
  std::vector<float> deviation;
  for (int c = 0; c < spec.input_channels; ++c) {
    mean.push_back(static_cast<float>(spec.pixel_mean[c % 3]));
    deviation.push_back(static_cast<float>(spec.pixel_std[c % 3]));
  }
  return recorded(Normalize(deviation), {images}, ops::normalize(images, mean, deviation));
}

}  // namespace maskwright
