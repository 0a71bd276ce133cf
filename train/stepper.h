#pragma once

#include <future>
#include <map>
#include <optional>
#include <string>

#include <maskwright/core/ops/graph/step_runner.h>
#include <maskwright/core/ops/maps/cast_weights.h>
#include <maskwright/core/ops/settings.h>
#include <maskwright/train/objective.h>
#include <maskwright/train/optimizer.h>
#include <maskwright/train/reducer.h>

namespace maskwright {

/// Of the whole global batch.
struct StepResult {
  double loss = 0;  // The sum of `losses`.
  std::map<std::string, double> losses;
  double gradient_norm = 0;  // Before clipping.
  bool skipped = false;  // A loss or a gradient was not finite, so the weights are as they were.
};

/// Training steps: losses, gradients, their sum over all ranks and the update, as one CUDA graph on
/// the fast path.
class Stepper {
 public:
  /// `model` is on its device and its spec has no `auto` left; it is put in train() mode. The
  /// arguments must outlive the stepper.
  explicit Stepper(Model& model, Model* teacher = nullptr, Group* group = nullptr,
                   const std::function<void(TrainStep&)>& change_losses = {});

  /// Queues a batch's gradients and the update. It does not wait for the GPU, but `get` on the
  /// result does, so look at that two steps later. All ranks' batches must have the same shapes.
  std::future<StepResult> step(const Arrays& batch, double learning_rate);

  /// Queues gradients alone. Call it `train.accumulate` - 1 times before each `step`.
  void accumulate(const Arrays& batch);

  /// Runs both passes and forgets them, to see whether a batch fits into memory.
  void rehearse(const Arrays& batch);

  /// Frees the GPU memory of the captured steps for other work. All ranks must do so together.
  void drop_graphs() { runner_.drop_graphs(); }

  [[nodiscard]] Optimizer& optimizer() { return optimizer_; }

 private:
  [[nodiscard]] Tensors losses_of(Tensors batch);
  Tensors work(const Tensors& batch);

  std::optional<KeptHeap> heap_;
  Model& model_;
  Group* group_;  // Null in a single process.
  Execution execution_;
  Objective objective_;
  Optimizer optimizer_;
  ops::WeightCache weights_;
  std::optional<Reducer> reducer_;
  bool updating_ = true;  // Whether the batch in hand ends a step: the runner's variant.
  std::vector<std::string> loss_names_;
  Tensor accumulated_losses_;
  StepRunner runner_;
};

}  // namespace maskwright
