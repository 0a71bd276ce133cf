#include <maskwright/train/run/task_recipe.h>

namespace maskwright {

namespace {

class Recipe : public TaskRecipe {
  Numbers numbers(const Spec& /*spec*/) const override {
    return {.gpu_size = {512, 768},
            .cpu_size = {192, 256},
            .size_quantile = 0.5,
            .adamw_rate = 3e-4,
            .sgd_rate = 0.01,
            .scale_jitter = {0.75, 1.25},
            .color_jitter = 0.2,
            .copy_paste = 0,
            .freeze = false};
  }
};

}  // namespace

const TaskRecipe& TaskRecipe::unet() {
  static const Recipe part;
  return part;
}

}  // namespace maskwright
