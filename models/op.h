#pragma once

#include <torch/nn/module.h>

#include <concepts>
#include <memory>
#include <string>
#include <vector>

#include <maskwright/core/onnx/builder.h>
#include <maskwright/core/ops/tensors.h>

namespace maskwright {

// A layer computes its result with any LibTorch code, and then reports an Op. Pruning and export
// read nothing but those reports. Channels are dimension 1 of every value.

using Shapes = std::vector<std::vector<int64_t>>;

/// A number for each channel of a value. Channels of one number stay or go together.
using Ties = std::vector<int>;

/// Of a layer whose `weight` makes new channels: a Layer (models/layers/layer.h).
struct Filters {
  int groups = 1;
  bool depthwise = false;
  bool transposed = false;
  int64_t taps = 1;    // The weights that join one input to one output.
  int64_t uses = 1;    // How often each weight is multiplied.
  int64_t phases = 1;  // An output sees only one tap in so many.
};

/// Where an op says how channels pass through it.
class Channels {
 public:
  virtual ~Channels() = default;

  [[nodiscard]] virtual const Shapes& input_shapes() const = 0;
  [[nodiscard]] virtual const Shapes& output_shapes() const = 0;
  [[nodiscard]] virtual const Ties& input(size_t i = 0) const = 0;
  [[nodiscard]] virtual Ties& output() = 0;

  /// No input loses a channel, and so no output does.
  virtual void keep_whole() = 0;
  /// Each output channel comes from the same channel of the first input.
  void pass() { output() = input(); }
  /// The outputs are new channels, made from the first input.
  virtual void filters(const Filters& filters) = 0;
  /// The layer's tensor `name` loses, along dimension 0 or 1, what the first input loses.
  virtual void follow(const std::string& name, int64_t dim = 0) = 0;

  /// Channel i of one goes with channel i of the other.
  virtual void tie(const Ties& a, const Ties& b) = 0;
  /// These equal groups all lose the same places.
  virtual void tie_groups(const Ties& channels, int64_t groups) = 0;
  virtual void pin(const Ties& channels) = 0;
  /// That input only scales other channels, so its filters say nothing of their worth.
  virtual void gate(size_t i) = 0;
};

/// A channel whose filter is removed would have been a constant. Pruning follows those, to add
/// them to the biases of the layers that read them. Each tensor is [C].
struct Constants {
  std::vector<Tensor> inputs;
  Tensor filtered;  // With `filters`: what the weight and the bias make of the first input.
};

namespace exporting {
struct Shared;
}

/// Where an op writes its ONNX form. Shapes are static.
struct OnnxStep {
  exporting::Builder& graph;
  std::vector<exporting::Shaped> inputs;
  Shapes output_shapes;
  exporting::Type type;  // To compute in: FP32 or FP16.
  std::string layer;
  exporting::Shared& shared;  // The library's own.

  /// These three are in `type`.
  [[nodiscard]] exporting::Value input(size_t i = 0) const;
  [[nodiscard]] exporting::Value constant(const Tensor& tensor) const;
  [[nodiscard]] exporting::Value number(double value) const;
  /// [C] as a constant that broadcasts over the first input.
  [[nodiscard]] exporting::Value by_channel(const Tensor& tensor) const;

  [[nodiscard]] exporting::Value op(const std::string& kind, const exporting::Values& values,
                                    const exporting::Attributes& attributes = {}) const {
    return graph.op(kind, values, attributes);
  }
};

/// One use of a layer in a recorded pass. It may refer to its model, which outlives it.
class Op {
 public:
  Op() = default;
  /// For a layer that has tensors.
  explicit Op(const torch::nn::Module& owner);
  virtual ~Op() = default;

  virtual void prune(Channels& channels) const { channels.keep_whole(); }

  /// The output's constants. Undefined stands for zeros, which leaves the difference to retraining.
  [[nodiscard]] virtual Tensor constants(const Constants& /*in*/) const { return {}; }

  /// The factor by which it scales each input channel, given that of later ops, which may be
  /// undefined. Filters are ranked with it. Undefined if there is none.
  [[nodiscard]] virtual Tensor scale(const Tensor& /*later*/) const { return {}; }

  /// Multiply-adds beyond those of `filters`. Pruning asks at narrower shapes too.
  [[nodiscard]] virtual int64_t cost(const Shapes& /*inputs*/, const Shapes& /*outputs*/) const {
    return 0;
  }

  /// A value for each output. Without this, `train` names the layer before step 1.
  [[nodiscard]] virtual exporting::Values to_onnx(const OnnxStep& step) const;

  /// What FP16 and INT8 exports must know of it.
  enum class Role {
    kMaps,
    kImage,     // Makes the first map of the pixels. Stays FP32.
    kPlacing,   // Only moves numbers.
    kPooling,   // Gives a row for each box of its last input. Stays FP32.
    kDecision,  // Reads a head's results. Stays FP32.
  };
  [[nodiscard]] virtual Role role() const { return Role::kMaps; }

  /// Its type and its layer, for messages.
  [[nodiscard]] std::string name() const;

  std::string layer;  // The owner's path in the model. One layer may serve several ops.
};

[[nodiscard]] bool is_recording();

/// Does nothing unless this thread is recording.
void record_op(std::shared_ptr<const Op> op, const std::vector<Tensor>& inputs,
               const std::vector<Tensor>& outputs);

/// Reports that `op` made `output` of `inputs`, and returns it. Do not change it in place later.
template <std::derived_from<Op> Kind>
Tensor recorded(Kind op, const std::vector<Tensor>& inputs, Tensor output) {
  if (is_recording()) record_op(std::make_shared<Kind>(std::move(op)), inputs, {output});
  return output;
}

}  // namespace maskwright
