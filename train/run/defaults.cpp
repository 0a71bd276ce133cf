#include <algorithm>
#include <cmath>

#include <maskwright/core/log.h>
#include <maskwright/data/loader.h>
#include <maskwright/data/pixel_defaults.h>
#include <maskwright/train/run/defaults.h>
#include <maskwright/train/run/quantile.h>
#include <maskwright/train/run/start.h>
#include <maskwright/train/run/task_recipe.h>

namespace maskwright {
namespace {

// The recipe. All its numbers are here.

constexpr int kSizeStep = 64;
constexpr int kGpuTileSide = 640;

constexpr int kBaseBatch = 8;
constexpr int kCpuBatch = 2;
// For a pixel of a batch. ResNet-50 peaks at 710 bytes, and at 1,250 with nothing frozen; the rest
// is room for larger heads and for the allocator's waste.
constexpr double kFrozenResNetBytes = 1100;
constexpr double kResNetBytes = 1700;
constexpr double kOtherBackboneBytes = 2500;  // A generous guess.

// A run sees kSamplesFactor * images ^ kSamplesPower samples: 125 epochs of 128 images, 36 of COCO.
constexpr double kSamplesFactor = 300;
constexpr double kSamplesPower = 0.82;
constexpr double kMinSamples = 8000;
constexpr double kScratchLengthFactor = 3;  // Without pretrained weights.
constexpr double kScratchAdamFactor = 4;

constexpr double kAdamWDecay = 0.05;
constexpr double kLayerDecay = 0.8;  // For a pretrained transformer.
constexpr double kSgdDecay = 1e-4;
constexpr double kLargestAdamRate = 2e-3;  // A spec that gives a larger rate means SGD.
constexpr double kWarmupShare = 0.05;
constexpr int64_t kMinWarmupSteps = 50;  // But never over a fifth of the run.
constexpr int64_t kMaxWarmupSteps = 1000;
constexpr double kEmaShare = 0.05;  // The average remembers about this share of the run.
constexpr int64_t kMinEmaSteps = 200;
constexpr double kMaxEmaMemory = 5000;

constexpr int64_t kEvaluations = 4;
constexpr int64_t kEarlyStopEvaluations = 20;
constexpr int64_t kMinStepsBetweenEvaluations = 500;

template <typename T, typename Value>
void choose(std::optional<T>& field, const Value& value) {
  if (!field) field = static_cast<T>(value);
}

std::array<int, 2> image_size_for(const Spec& spec, const Dataset& set,
                                  const TaskRecipe::Numbers& recipe, bool gpu) {
  std::vector<double> heights;
  std::vector<double> widths;
  for (const ImageRecord& image : set.images) {
    heights.push_back(image.height);
    widths.push_back(image.width);
  }
  const double height = quantile(heights, recipe.size_quantile);
  const double width = quantile(widths, recipe.size_quantile);
  const auto [short_limit, long_limit] = gpu ? recipe.gpu_size : recipe.cpu_size;
  const auto round_up = [](double side) {
    return kSizeStep * std::max(1, static_cast<int>(std::ceil(side / kSizeStep - 1e-6)));
  };

  if (spec.data.tiles.enabled) {
    const int side = gpu ? kGpuTileSide : short_limit;
    return {std::min(side, round_up(height * spec.data.tiles.scale)),
            std::min(side, round_up(width * spec.data.tiles.scale))};
  }
  const double zoom =
      std::min({gpu ? task<TaskRecipe>(spec).zoom(set) : 1.0, short_limit / std::min(height, width),
                long_limit / std::max(height, width)});
  return {round_up(height * zoom), round_up(width * zoom)};
}

double bytes_per_pixel(const ModelSpec& model) {
  if (!model.backbone.starts_with("resnet")) return kOtherBackboneBytes;
  const bool frozen = *model.freeze_bn && !model.freeze_blocks->empty() && !model.enable_qat;
  return (frozen ? kFrozenResNetBytes : kResNetBytes) * (model.backbone == "resnet101" ? 1.5 : 1);
}

int batch_size_for(const Spec& spec, const Machine& machine) {
  if (!machine.gpu) return kCpuBatch;
  const auto [height, width] = *spec.data.image_size;
  const double image_bytes = bytes_per_pixel(spec.model) * height * width;
  const auto memory = static_cast<double>(machine.gpu_memory);
  int batch = kBaseBatch;
  while (batch > 1 && memory > 0 && batch * image_bytes > memory) batch /= 2;
  return batch;
}

int64_t steps_for(const Spec& spec, const Dataset& set, const Machine& machine, double batch,
                  const TaskRecipe::Numbers& recipe) {
  const double epoch = steps_per_epoch(spec, set, machine.ranks);
  if (spec.train.epochs) return std::max<int64_t>(1, std::llround(*spec.train.epochs * epoch));
  double samples = std::max(kMinSamples, kSamplesFactor * std::pow(epoch * batch, kSamplesPower));
  if (spec.model.pretrained == "none") samples *= kScratchLengthFactor;
  samples *= recipe.length;
  const int64_t steps = 100 * std::max<int64_t>(1, std::llround(samples / batch / 100));
  return machine.gpu ? steps : std::min(steps, recipe.most_cpu_steps);
}

void choose_optimizer(TrainSpec& train, const TaskRecipe::Numbers& recipe, double batch,
                      bool pretrained) {
  const bool large_rate = train.learning_rate.value_or(0) > kLargestAdamRate;
  choose(train.optimizer, large_rate ? OptimizerKind::kSgd : OptimizerKind::kAdamW);
  if (train.optimizer == OptimizerKind::kSgd) {
    choose(train.learning_rate, tidy(recipe.sgd_rate * batch / kBaseBatch));
    choose(train.weight_decay, kSgdDecay);
  } else {
    const double rate = recipe.adamw_rate * (pretrained ? 1 : kScratchAdamFactor);
    choose(train.learning_rate, tidy(rate * std::sqrt(batch / kBaseBatch)));
    choose(train.weight_decay, train.optimizer == OptimizerKind::kAdamW ? kAdamWDecay : 0);
  }
}

void choose_periods(TrainSpec& train) {
  const int64_t steps = *train.steps;
  const auto share = [&](double part) { return std::round(part * static_cast<double>(steps)); };
  const auto warmup = static_cast<int64_t>(share(kWarmupShare));
  choose(train.warmup_steps,
         std::min(steps / 5, std::clamp(warmup, kMinWarmupSteps, kMaxWarmupSteps)));
  const double memory = std::min(share(kEmaShare), kMaxEmaMemory);
  choose(train.ema, steps < kMinEmaSteps ? 0 : std::round(1e5 * (1 - 1 / memory)) / 1e5);
  choose(train.evaluate_every,
         train.early_stop.patience > 0
             ? std::max<int64_t>(1, steps / kEarlyStopEvaluations)
             : std::max(kMinStepsBetweenEvaluations, (steps + kEvaluations - 1) / kEvaluations));
}

}  // namespace

Spec with_defaults(Spec spec, const Dataset& train_set, const Machine& machine) {
  task<TaskRecipe>(spec).apply_preset(spec, std::nullopt);
  return fill_autos(std::move(spec), train_set, machine);
}

Spec fill_autos(Spec spec, const Dataset& train_set, const Machine& machine) {
  const TaskRecipe::Numbers recipe = task<TaskRecipe>(spec).numbers(spec);
  const bool pretrained = spec.model.pretrained != "none";

  DataSpec& data = spec.data;
  choose_pixels(spec, train_set);
  if (!data.image_size) data.image_size = image_size_for(spec, train_set, recipe, machine.gpu);
  choose(data.trained_scale, training_scale(spec, train_set));
  choose(data.augment.scale, recipe.scale_jitter);
  choose(data.augment.color_jitter, recipe.color_jitter);
  choose(data.augment.copy_paste, recipe.copy_paste);
  task<TaskRecipe>(spec).fit(spec, train_set);
  raise_limits(spec, Spec(spec), train_set);
  choose(data.repeat_threshold, 0);

  const bool freeze = pretrained && recipe.freeze;
  choose(spec.model.freeze_bn, freeze);
  choose(spec.model.freeze_blocks, freeze ? std::vector{0, 1} : std::vector<int>{});

  TrainSpec& train = spec.train;
  choose(train.batch_size, batch_size_for(spec, machine));
  const double batch = static_cast<double>(*train.batch_size) * machine.ranks * train.accumulate;
  if (!train.steps) train.steps = steps_for(spec, train_set, machine, batch, recipe);
  if (pretrained && spec.model.backbone.starts_with("dinov2"))
    choose(train.layer_decay, kLayerDecay);
  choose_optimizer(train, recipe, batch, pretrained);
  choose_periods(train);
  choose(spec.evaluate.batch_size, std::min(*train.batch_size, batch_size_for(spec, machine)));
  return spec;
}

double steps_per_epoch(const Spec& spec, const Dataset& train_set, int ranks) {
  const TrainSpec& train = spec.train;
  const double samples =
      train.examples_per_epoch > 0
          ? static_cast<double>(train.examples_per_epoch)
          : static_cast<double>(Loader(spec, train_set, {}).epoch_size()) / ranks;
  return samples / *train.batch_size / train.accumulate;
}

}  // namespace maskwright
