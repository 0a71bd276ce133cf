#include <algorithm>
#include <cmath>
#include <numeric>

#include <maskwright/core/error.h>
#include <maskwright/core/log.h>
#include <maskwright/core/spec/differences.h>
#include <maskwright/core/task.h>
#include <maskwright/data/dataset.h>
#include <maskwright/export/onnx/task_export.h>
#include <maskwright/export/prune/speedup.h>
#include <maskwright/export/timing.h>
#include <maskwright/models/model_predictor.h>

namespace maskwright::pruning {
namespace {

constexpr int kHalvings = 4;
constexpr int kGpuBatch = 8;
constexpr double kSecondsEach = 0.6;
constexpr double kNothing = 1e-9;  // As a share to keep.
// The first try spares the backbone, whose pretraining a short run cannot make up for.
constexpr int kGentleWidth = 64;
constexpr int kGentleGranularity = 32;

std::optional<int> most_objects(const Spec& spec) {
  if (!task<TaskTraits>(spec).finds_objects || !is_given(spec.data.train)) return {};
  try {
    const Dataset set = load_dataset(spec, spec.data.train);
    if (set.images.empty()) return {};
    return std::ranges::max(set.images, {}, &ImageRecord::object_count).object_count;
  } catch (const InputError& error) {
    log_info("the limit on detections stays, as the labels are not at hand: {}", error.what());
    return {};
  }
}

class Search {
 public:
  Search(const Checkpoint& whole, const PruneOptions& options) : options_(options) {
    batch_size_ = predictor_for(whole)->device() == "cpu" ? 1 : kGpuBatch;
    rate_ = time_model(*predictor_for(whole), 2 * kSecondsEach).rate;
    log_info("the whole model runs {:.1f} images/s at batch {}", rate_, batch_size_);
  }

  /// The widest cut that is fast enough, or else the narrowest.
  [[nodiscard]] PruneResult run(const Checkpoint& start, const PruneOptions& rules) const {
    PruneResult best = attempt(start, rules, kNothing);
    if (!suffices(best)) return best;
    double narrow = share_of(best);
    double wide = 1;
    for (int i = 0; i < kHalvings; ++i) {
      const double keep = std::sqrt(narrow * wide);
      PruneResult tried = attempt(start, rules, keep);
      (suffices(tried) ? narrow : wide) = keep;
      if (suffices(tried)) best = std::move(tried);
    }
    return best;
  }

  [[nodiscard]] PruneResult attempt(const Checkpoint& start, PruneOptions rules,
                                    double keep) const {
    rules.keep = keep;
    PruneResult result = cut_channels(start, rules);
    result.speedup = time_model(*predictor_for(result.checkpoint), kSecondsEach).rate / rate_;
    log_info("{:.0f}% of the FLOPs: {:.2f} times the rate", 100 * share_of(result), result.speedup);
    return result;
  }

  [[nodiscard]] bool suffices(const PruneResult& result) const {
    return result.speedup >= *options_.speedup;
  }

 private:
  static double share_of(const PruneResult& result) {
    return static_cast<double>(result.after.flops) / static_cast<double>(result.before.flops);
  }

  [[nodiscard]] std::unique_ptr<Predictor> predictor_for(Checkpoint checkpoint) const {
    checkpoint.spec.device = options_.device;
    checkpoint.spec.precision = Precision::kAuto;
    // Every slot is filled, or a cut model would seem fast for finding nothing.
    checkpoint.spec.model.detection.score_threshold = 0;
    auto predictor = make_predictor(checkpoint, batch_size_);
    if (options_.device.starts_with("cuda") && predictor->device() == "cpu")
      refuse("there is no {} to time the model on; leave out --device", options_.device);
    return predictor;
  }

  const PruneOptions& options_;
  int batch_size_ = 1;
  double rate_ = 0;
};

}  // namespace

PruneResult cut_for_speed(const Checkpoint& checkpoint, const PruneOptions& options) {
  const Search search(checkpoint, options);
  Checkpoint trimmed = checkpoint;
  task<TaskExport>(trimmed.spec).trim_counts(trimmed.spec.model, most_objects(trimmed.spec));
  std::vector<std::string> counts;
  for (const auto& [key, before, after] : differences(checkpoint.spec, trimmed.spec)) {
    log_info("{} goes from {} to {}", key, before, after);
    counts.push_back(fmt::format("{}={}", key, after));
  }

  PruneResult result = search.attempt(trimmed, options, 1);
  if (search.suffices(result)) return result;

  PruneOptions gentle = options;
  gentle.excluded_layers.emplace_back("backbone");
  gentle.min_filters = std::max(options.min_filters, kGentleWidth);
  gentle.granularity = std::lcm(options.granularity, kGentleGranularity);
  result = search.run(trimmed, gentle);
  const bool spared = search.suffices(result);
  if (!spared) result = search.run(trimmed, options);
  if (!search.suffices(result)) {
    log_warning(
        "{:.2f} times the rate is all that pruning reaches here; a smaller data.image_size or "
        "model.preset: fast gains more",
        result.speedup);
  }
  result.retraining = counts;  // A spec of the user's may name the old ones.
  if (const auto steps = checkpoint.spec.train.steps)
    result.retraining.push_back(fmt::format("train.steps={}", *steps * (spared ? 1 : 2)));
  if (!spared)
    result.retraining.insert(result.retraining.end(),
                             {"model.freeze_blocks=[]", "model.freeze_bn=false"});
  return result;
}

}  // namespace maskwright::pruning
