#pragma once

#include <memory>
#include <optional>
#include <span>

#include <maskwright/core/task.h>
#include <maskwright/data/dataset.h>
#include <maskwright/data/faults.h>

namespace maskwright {

class BatchFiller;
struct LoaderOptions;

/// The classes that occur in an image, and how much of each, in the task's unit.
using Presence = std::vector<std::pair<int, int64_t>>;

/// The part of a task (core/task.h) that reads its labels and makes them into batches.
class TaskData {
 public:
  static const TaskData& mask_rcnn();
  static const TaskData& unet();
  virtual ~TaskData() = default;

  /// The whole set, loaded and checked, if the sources are of a kind that this task alone reads.
  [[nodiscard]] virtual std::optional<Dataset> load_own(const Spec& /*spec*/,
                                                        std::span<const DataSource> /*sources*/,
                                                        const LoadOptions& /*options*/,
                                                        Faults& /*faults*/) const {
    return std::nullopt;
  }

  /// Reports a set of objects that has nothing for this task to learn.
  virtual void check_targets(const Dataset& dataset, const Spec& spec, Faults& faults) const = 0;

  /// Makes the categories of a set of objects into the task's classes.
  virtual void settle_classes(Dataset& /*dataset*/, const Spec& /*spec*/,
                              Faults& /*faults*/) const {}

  /// Warns of images that hold more than a model of `spec`, with all chosen, can find or score.
  virtual void check_limits(const Spec& /*spec*/, const Dataset& /*dataset*/, bool /*scored*/,
                            Faults& /*faults*/) const {}

  /// Whether a batch may be smaller than the input size, to suit the shape of its images.
  [[nodiscard]] virtual bool varies_canvas(const Spec& spec) const = 0;

  /// `dataset` must outlive the result.
  [[nodiscard]] virtual std::unique_ptr<BatchFiller> batch_filler(
      const Spec& spec, const Dataset& dataset, const LoaderOptions& options) const = 0;

  // For `check`.
  [[nodiscard]] virtual Presence presence(const Dataset& dataset,
                                          const ImageRecord& image) const = 0;
  [[nodiscard]] virtual std::string describe_amount(int64_t amount, int64_t total) const = 0;
  /// How well the labels' sizes suit the model; it may be empty.
  [[nodiscard]] virtual std::string describe_sizes(const Spec& /*spec*/,
                                                   const Dataset& /*dataset*/) const {
    return {};
  }
};

}  // namespace maskwright
