#pragma once

#include <torch/nn/module.h>

#include <functional>
#include <string>
#include <vector>

#include <maskwright/core/ops/tensors.h>
#include <maskwright/core/train_spec.h>

namespace maskwright {

/// SGD, Adam or AdamW with clipping, regularization, loss scaling and a weight average, in one pass
/// over one flat buffer. It moves the module's trainable parameters and their gradients into that
/// buffer, so make it once the module is on its device and has its final widths.
/// All that changes from step to step lives on the device, so `step` can be captured in a graph.
class Optimizer {
 public:
  /// Where one parameter lies in `gradients()`.
  struct Slot {
    std::string name;
    Tensor parameter;
    int64_t offset = 0;
  };

  /// `spec` has no `auto` left. `scale_loss` is for fp16. `depth_of` tells how often `layer_decay`
  /// lowers the rate of the parameter of that name.
  Optimizer(torch::nn::Module& module, const TrainSpec& spec, bool scale_loss,
            const std::function<int(const std::string&)>& depth_of = {});

  void set_learning_rate(double rate);

  /// Updates the weights and zeroes the gradients. If `loss` or any gradient is not finite, it
  /// leaves the weights and puts BatchNorm's statistics back to what they were after the last good
  /// step. Returns fp32 [2]: the gradient's norm before clipping, and 1 if the step was skipped.
  Tensor step(const Tensor& loss);

  /// Forgets the gradients and statistics of a step that broke off before its update.
  void abandon_step();

  /// A scalar on the device to multiply the loss by before backward().
  [[nodiscard]] Tensor loss_scale() const;

  /// Every gradient, flat and fp32, in the order of `slots()`, which is the module's.
  [[nodiscard]] const Tensor& gradients() const { return gradients_; }
  [[nodiscard]] const std::vector<Slot>& slots() const { return slots_; }

  /// The weight average by name, of parameters and statistics; empty if `ema` is 0.
  [[nodiscard]] Tensors average() const;

  /// What must be saved, beside the module's own tensors, to go on exactly. Not copied.
  [[nodiscard]] Tensors state() const;
  /// Call it after the module has its saved weights back.
  void load_state(const Tensors& state);

 private:
  TrainSpec spec_;
  bool scale_loss_;
  std::vector<Slot> slots_;
  std::vector<Slot> statistics_slots_;
  Tensor weights_, gradients_, first_moment_, second_moment_, average_, roles_, rates_;
  Tensor statistics_, good_statistics_, average_statistics_;
  Tensor scalars_;
};

}  // namespace maskwright
