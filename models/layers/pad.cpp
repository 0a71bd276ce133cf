#include <algorithm>

#include <maskwright/models/blocks.h>
#include <maskwright/models/layers/spatial.h>

namespace maskwright {

using namespace exporting;

namespace {

/// Adds zeros around a map; negative amounts crop.
struct Pad : Spatial {
  explicit Pad(std::array<int, 4> amounts) : amounts(amounts) {}

  Values to_onnx(const OnnxStep& step) const override {
    Builder& b = step.graph;
    const auto [left, right, top, bottom] = amounts;
    const auto added = [](int amount) { return int64_t{std::max(amount, 0)}; };
    const Ints& shape = step.inputs[0].shape;
    Value y = step.input();
    if (std::min(top, bottom) < 0) y = b.slice(y, 2, added(-top), shape[2] - added(-bottom));
    if (std::min(left, right) < 0) y = b.slice(y, 3, added(-left), shape[3] - added(-right));
    if (std::ranges::max(amounts) <= 0) return {y};
    return {b.op("Pad",
                 {y, b.ints({0, 0, added(top), added(left), 0, 0, added(bottom), added(right)})})};
  }

  Role role() const override { return Role::kPlacing; }

  std::array<int, 4> amounts;
};

}  // namespace

Tensor blocks::pad(const Tensor& x, int left, int right, int top, int bottom) {
  return recorded(Pad({left, right, top, bottom}), {x},
                  at::constant_pad_nd(x, {left, right, top, bottom}));
}

}  // namespace maskwright
