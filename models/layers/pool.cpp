#include <maskwright/core/ops/maps/resample.h>
#include <maskwright/models/blocks.h>
#include <maskwright/models/layers/spatial.h>

namespace maskwright {

using namespace exporting;

namespace {

/// An average counts the padding.
struct Pool : Spatial {
  Pool(bool average, int kernel, int stride, int padding)
      : average(average), kernel(kernel), stride(stride), padding(padding) {}

  Values to_onnx(const OnnxStep& step) const override {
    Attributes attributes{{"kernel_shape", Ints(2, kernel)},
                          {"strides", Ints(2, stride)},
                          {"pads", Ints(4, padding)}};
    if (average) attributes["count_include_pad"] = int64_t{1};
    return {step.op(average ? "AveragePool" : "MaxPool", {step.input()}, attributes)};
  }

  bool average;
  int kernel, stride, padding;
};

struct GlobalAveragePool : Spatial {
  Values to_onnx(const OnnxStep& step) const override {
    return {step.op("GlobalAveragePool", {step.input()})};
  }
};

}  // namespace

Tensor blocks::max_pool(const Tensor& x, int kernel, int stride, int padding) {
  return recorded(Pool(false, kernel, stride, padding), {x},
                  ops::max_pool(x, kernel, stride, padding));
}

Tensor blocks::average_pool(const Tensor& x, int kernel, int stride, int padding) {
  return recorded(Pool(true, kernel, stride, padding), {x},
                  at::avg_pool2d(x, {kernel, kernel}, {stride, stride}, {padding, padding}));
}

Tensor blocks::global_average_pool(const Tensor& x) {
  return recorded(GlobalAveragePool(), {x}, x.mean({2, 3}, /*keepdim=*/true));
}

}  // namespace maskwright
