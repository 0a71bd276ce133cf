#include <algorithm>
#include <cmath>

#include <maskwright/core/log.h>
#include <maskwright/data/loader.h>
#include <maskwright/train/run/defaults.h>
#include <maskwright/train/run/fit_anchors.h>
#include <maskwright/train/run/quantile.h>

namespace maskwright {
namespace {

// The recipe. All its numbers are here.

struct TaskRecipe {
  std::array<int, 2> gpu_size;  // The largest short and long side.
  std::array<int, 2> cpu_size;
  double size_quantile;  // This share of the images fits without shrinking.
  double adamw_rate;     // At kBaseBatch; it grows with the root of the batch.
  double sgd_rate;       // At kBaseBatch; it grows with the batch.
  std::array<double, 2> scale_jitter;
  double color_jitter;
  double copy_paste;
  bool freeze;  // Pretrained BatchNorm, stem and first stage.
};

constexpr TaskRecipe kMaskRcnn{.gpu_size = {832, 1344},
                               .cpu_size = {256, 384},
                               .size_quantile = 0.9,
                               .adamw_rate = 2e-4,
                               .sgd_rate = 0.01,
                               .scale_jitter = {0.6, 1.4},
                               .color_jitter = 0.2,
                               .copy_paste = 0,
                               .freeze = true};

constexpr TaskRecipe kUnet{.gpu_size = {512, 768},
                           .cpu_size = {192, 256},
                           .size_quantile = 0.5,
                           .adamw_rate = 3e-4,
                           .sgd_rate = 0.01,
                           .scale_jitter = {0.75, 1.25},
                           .color_jitter = 0.2,
                           .copy_paste = 0,
                           .freeze = false};

constexpr int kSizeStep = 64;
constexpr int kGpuTileSide = 640;
// On a GPU, images are enlarged until this share of the objects is smaller than kSmallObject.
constexpr double kSmallQuantile = 0.2;
constexpr double kSmallObject = 40;
constexpr double kMaxZoom = 2;

constexpr int kBaseBatch = 8;
constexpr int kCpuBatch = 2;
constexpr double kGpuBytesPerPixel = 2500;  // A generous guess, with all of ResNet-50 training.

// A run sees kSamplesFactor * images ^ kSamplesPower samples: 125 epochs of 128 images, 36 of COCO.
constexpr double kSamplesFactor = 300;
constexpr double kSamplesPower = 0.82;
constexpr double kMinSamples = 8000;
constexpr int64_t kMaxCpuSteps = 1000;
constexpr double kScratchLengthFactor = 3;  // Without pretrained weights.
constexpr double kScratchAdamFactor = 4;

constexpr double kAdamWDecay = 0.05;
constexpr double kSgdDecay = 1e-4;
constexpr double kLargestAdamRate = 2e-3;  // A spec that gives a larger rate means SGD.
constexpr double kWarmupShare = 0.05;
constexpr int64_t kMinWarmupSteps = 50;  // But never over a fifth of the run.
constexpr int64_t kMaxWarmupSteps = 1000;
constexpr double kEmaShare = 0.05;  // The average remembers about this share of the run.
constexpr int64_t kMinEmaSteps = 200;
constexpr double kMaxEmaMemory = 5000;

constexpr double kRareShare = 0.5;  // Rare: in fewer images than this share of the median class.
constexpr int64_t kEvaluations = 4;
constexpr int64_t kEarlyStopEvaluations = 20;
constexpr int64_t kMinStepsBetweenEvaluations = 500;

template <typename T, typename Value>
void choose(std::optional<T>& field, const Value& value) {
  if (!field) field = static_cast<T>(value);
}

/// To three significant digits, so that spec.yaml stays readable.
double tidy(double value) { return std::stod(fmt::format("{:.3g}", value)); }

/// How much to enlarge images whose objects would otherwise be too small for the finest level.
double zoom_for_small_objects(const Dataset& set) {
  std::vector<double> sides;
  for (const Object& object : set.objects) {
    if (!object.crowd) sides.push_back(std::sqrt(object.box.width * object.box.height));
  }
  if (sides.empty()) return 1;
  return std::clamp(kSmallObject / quantile(sides, kSmallQuantile), 1.0, kMaxZoom);
}

std::array<int, 2> image_size_for(const Spec& spec, const Dataset& set, const TaskRecipe& recipe,
                                  bool gpu) {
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
      std::min({gpu && spec.task == TaskKind::kMaskRcnn ? zoom_for_small_objects(set) : 1.0,
                short_limit / std::min(height, width), long_limit / std::max(height, width)});
  return {round_up(height * zoom), round_up(width * zoom)};
}

int batch_size_for(const Spec& spec, const Machine& machine) {
  if (!machine.gpu) return kCpuBatch;
  const auto [height, width] = *spec.data.image_size;
  const double image_bytes = kGpuBytesPerPixel * height * width;
  const auto memory = static_cast<double>(machine.gpu_memory);
  int batch = kBaseBatch;
  while (batch > 1 && memory > 0 && batch * image_bytes > memory) batch /= 2;
  return batch;
}

double repeat_threshold_for(const Dataset& set) {
  std::vector<double> images_with(set.classes.size());
  std::vector<int32_t> last_image(set.classes.size(), -1);
  for (const Object& object : set.objects) {
    if (object.crowd || last_image[object.category] == object.image) continue;
    last_image[object.category] = object.image;
    ++images_with[object.category];
  }
  std::erase(images_with, 0.0);
  if (images_with.empty()) return 0;
  const double rare = kRareShare * quantile(images_with, 0.5);
  return quantile(images_with, 0) < rare ? tidy(rare / static_cast<double>(set.images.size())) : 0;
}

int64_t steps_for(const Spec& spec, const Dataset& set, const Machine& machine, double batch) {
  const double epoch = steps_per_epoch(spec, set, machine.ranks);
  if (spec.train.epochs) return std::max<int64_t>(1, std::llround(*spec.train.epochs * epoch));
  double samples = std::max(kMinSamples, kSamplesFactor * std::pow(epoch * batch, kSamplesPower));
  if (spec.model.pretrained == "none") samples *= kScratchLengthFactor;
  const int64_t steps = 100 * std::max<int64_t>(1, std::llround(samples / batch / 100));
  return machine.gpu ? steps : std::min(steps, kMaxCpuSteps);
}

void choose_optimizer(TrainSpec& train, const TaskRecipe& recipe, double batch, bool pretrained) {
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
  const bool detects = spec.task == TaskKind::kMaskRcnn;
  const TaskRecipe& recipe = detects ? kMaskRcnn : kUnet;
  const bool pretrained = spec.model.pretrained != "none";

  DataSpec& data = spec.data;
  if (!data.image_size) data.image_size = image_size_for(spec, train_set, recipe, machine.gpu);
  choose(data.augment.scale, recipe.scale_jitter);
  choose(data.augment.color_jitter, recipe.color_jitter);
  choose(data.augment.copy_paste, recipe.copy_paste);
  choose(data.repeat_threshold, detects ? repeat_threshold_for(train_set) : 0);

  const bool freeze = pretrained && recipe.freeze;
  choose(spec.model.freeze_bn, freeze);
  choose(spec.model.freeze_blocks, freeze ? std::vector{0, 1} : std::vector<int>{});
  if (detects) spec.model.anchors = fit_anchors(spec, train_set);

  TrainSpec& train = spec.train;
  choose(train.batch_size, batch_size_for(spec, machine));
  const double batch = static_cast<double>(*train.batch_size) * machine.ranks * train.accumulate;
  if (!train.steps) train.steps = steps_for(spec, train_set, machine, batch);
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
