#pragma once

#include <maskwright/models/layers/layer.h>
#include <maskwright/models/op.h>

namespace maskwright {

/// INT8 steps run from -127 to 127, so a scale is a range divided by this.
inline constexpr float kInt8Steps = 127;

/// The op of a Layer: what an export can compute in INT8.
class Product : public Op {
 public:
  explicit Product(const Layer& owner) : Op(owner), owner(owner) {}

  /// The weight's dimension of output channels.
  [[nodiscard]] virtual int64_t output_dim() const { return 0; }
  /// Whether that dimension spans all of them.
  [[nodiscard]] virtual bool can_quantize() const { return true; }
  /// Without the bias, as [samples, output channels].
  [[nodiscard]] virtual Tensor multiply(const Tensor& x, const Tensor& weight) const = 0;

  const Layer& owner;

 protected:
  /// The input, weight and bias of an ONNX convolution or matrix product.
  [[nodiscard]] exporting::Values operands(const OnnxStep& step, const exporting::Value& x,
                                           const FoldedWeights& weights) const;
  /// Its second input, which is added to the product.
  [[nodiscard]] static exporting::Value residual(const OnnxStep& step);
};

/// Null unless it is one.
[[nodiscard]] inline const Product* as_product(const Op& op) {
  return dynamic_cast<const Product*>(&op);
}

/// In the layout that the kernels read. `draw` fills its values, as one row.
[[nodiscard]] Tensor fresh_weight(at::IntArrayRef sizes, const std::function<void(Tensor&)>& draw);

/// While it lives, this thread's `fresh_weight` draws nothing: a checkpoint is about to fill them.
class BlankWeights {
 public:
  BlankWeights();
  ~BlankWeights();
  BlankWeights(const BlankWeights&) = delete;
  BlankWeights& operator=(const BlankWeights&) = delete;

 private:
  bool outer_;
};

}  // namespace maskwright
