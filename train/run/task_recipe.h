#pragma once

#include <fmt/format.h>

#include <array>
#include <set>
#include <string>

#include <maskwright/core/task.h>
#include <maskwright/data/dataset.h>

namespace maskwright {

/// The part of a task (core/task.h) that says what suits it where a spec says `auto`.
class TaskRecipe {
 public:
  static const TaskRecipe& mask_rcnn();
  static const TaskRecipe& unet();
  virtual ~TaskRecipe() = default;

  struct Numbers {
    std::array<int, 2> gpu_size;  // The largest short and long side.
    std::array<int, 2> cpu_size;
    double size_quantile;  // This share of the images fits without shrinking.
    double adamw_rate;     // At a batch of 8; it grows with the root of the batch.
    double sgd_rate;       // At a batch of 8; it grows with the batch.
    std::array<double, 2> scale_jitter;
    double color_jitter;
    double copy_paste;
    bool freeze;        // Pretrained BatchNorm, stem and first stage.
    double length = 1;  // A factor on the number of steps.
    int64_t most_cpu_steps = 1000;
  };
  [[nodiscard]] virtual Numbers numbers(const Spec& spec) const = 0;

  /// Gives the keys that the spec leaves open the values of `model.preset`. With `gpu`, which tells
  /// the machine, it first chooses a preset for a spec that says nothing of its model.
  virtual void apply_preset(Spec& /*spec*/, std::optional<bool> /*gpu*/) const {}

  /// How much a GPU run enlarges the images, as far as `gpu_size` allows.
  [[nodiscard]] virtual double zoom(const Dataset& /*set*/) const { return 1; }

  /// Chooses what follows from the task's labels. `data.image_size` is set.
  virtual void fit(Spec& /*spec*/, const Dataset& /*set*/) const {}

  /// Raises the limits on what one image may hold as `set` needs, but for the keys in `fixed`.
  virtual void raise_limits(Spec& /*spec*/, const Dataset& /*set*/,
                            const std::set<std::string>& /*fixed*/) const {}
};

/// To three significant digits, so that spec.yaml stays readable.
[[nodiscard]] inline double tidy(double value) { return std::stod(fmt::format("{:.3g}", value)); }

}  // namespace maskwright
