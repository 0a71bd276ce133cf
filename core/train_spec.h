#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

// An empty std::optional is `auto` in a spec: training chooses it and saves the choice.
namespace maskwright {

enum class OptimizerKind { kSgd, kAdamW, kAdam };
enum class ScheduleKind { kCosine, kStep, kConstant, kExponential };

struct DistillSpec {
  std::filesystem::path teacher;  // A checkpoint with the same classes, such as the unpruned one.
  double weight = 1;
};

struct EarlyStopSpec {
  int patience = 0;  // Evaluations without a gain before training stops; 0 is off.
  double min_gain = 0;
};

struct TrainSpec {
  std::optional<int64_t> steps;
  std::optional<double> epochs;    // Used where `steps` is not given.
  int64_t examples_per_epoch = 0;  // For each GPU; 0 counts the training set.
  std::optional<int> batch_size;   // For each GPU.
  int accumulate = 1;              // Batches whose gradients make one step.

  std::optional<OptimizerKind> optimizer;
  std::optional<double> learning_rate;
  double momentum = 0.9;  // Also Adam's beta1.
  double beta2 = 0.999;
  double epsilon = 1e-8;
  std::optional<double> weight_decay;  // Not on biases and shifts.
  bool decay_norm_scale = false;       // Regularize BatchNorm's scale too, as TAO does.
  double l1 = 0;                       // Adds l1 * sum |w| to the loss, to prepare for pruning.
  double bias_gradient_scale = 1;      // TAO doubles the gradients of biases and shifts.
  double clip_norm = 10;               // Of the whole gradient; 0 is off.
  std::optional<double> ema;           // Decay of a weight average that is scored; 0 is off.

  ScheduleKind schedule = ScheduleKind::kCosine;
  std::optional<int64_t> warmup_steps;
  double warmup_learning_rate = 0;
  std::vector<int64_t> decay_steps;  // kStep; empty drops at 2/3 and 8/9 of the run.
  std::vector<double> decay_levels;  // kStep: shares of the first rate, not cumulative.
  int64_t decay_period = 0;          // kCosine, kExponential; 0 is the whole run.
  double decay_rate = 0.1;           // kExponential: the factor for each whole period.
  double final_level = 0;            // kCosine: the share of the rate that remains.

  bool sync_bn = true;  // BatchNorm that trains takes its statistics over all GPUs.
  DistillSpec distill;

  int64_t checkpoint_every = 1000;
  std::optional<double> checkpoint_every_epochs;  // Replaces checkpoint_every where given.
  int keep_checkpoints = 2;                       // Earlier ones kept beside last and best.
  std::optional<int64_t> evaluate_every;          // 0 evaluates only at the end.
  int64_t log_every = 20;
  std::string metric;  // Picks the best checkpoint; empty is mask_AP, AP or mean_iou.
  EarlyStopSpec early_stop;
  int max_bad_steps = 25;  // Non-finite steps in a row that stop the run.
  int peer_timeout = 600;  // Seconds to wait for another rank.
  bool tensorboard = true;
  bool exportable = true;             // false trains a model that cannot be pruned or exported.
  std::optional<double> layer_decay;  // A factor on the rate for each step back into the backbone.
};

struct EvaluateSpec {
  std::optional<int> batch_size;
  int64_t max_images = 0;    // Score only the first so many; 0 is all.
  int max_detections = 100;  // That count, for each image and class.
  bool boundary = false;     // Also score the masks' boundaries.
};

}  // namespace maskwright
