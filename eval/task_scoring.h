#pragma once

#include <memory>

#include <maskwright/core/task.h>
#include <maskwright/eval/draw.h>
#include <maskwright/eval/evaluation.h>
#include <maskwright/runtime/predict.h>

namespace maskwright {

namespace report {
struct Page;
struct Shape;
struct Subject;
}  // namespace report

/// Takes in the predictions on a data set.
class Tally {
 public:
  virtual ~Tally() = default;

  /// Any thread may call it, once for each image.
  virtual void add(int32_t image, Prediction prediction) = 0;

  /// Call one of these, once. What was predicted, without figures; or with them.
  [[nodiscard]] virtual Evaluation found() = 0;
  [[nodiscard]] virtual Evaluation scored() = 0;
};

/// The part of a task (core/task.h) that says how good its predictions are.
class TaskScoring {
 public:
  static const TaskScoring& mask_rcnn();
  static const TaskScoring& unet();
  virtual ~TaskScoring() = default;

  /// For the first `images` of `dataset`, which must outlive it. `scored` needs `will_score`.
  [[nodiscard]] virtual std::unique_ptr<Tally> tally(const Dataset& dataset, size_t images,
                                                     const ScoreOptions& options,
                                                     bool will_score) const = 0;

  /// The figures for what several tallies `found`, joined and in the order of the images.
  [[nodiscard]] virtual Evaluation score(Evaluation found, const Dataset& dataset,
                                         const ScoreOptions& options) const = 0;

  [[nodiscard]] virtual std::vector<std::string> figure_names(const Spec& spec) const = 0;
  /// The figure that picks the best checkpoint, unless the spec names one.
  [[nodiscard]] virtual std::string main_figure(const Spec& spec) const = 0;

  /// Entry `n` of a batch, with its targets drawn on it.
  [[nodiscard]] virtual cv::Mat draw_sample(const Arrays& batch, int64_t n, const Classes& classes,
                                            const DrawOptions& options) const = 0;
  /// An evaluated image with its truth, and with the prediction.
  [[nodiscard]] virtual std::array<cv::Mat, 2> draw_result(const Evaluation& evaluation,
                                                           const Dataset& dataset, int32_t image,
                                                           const DrawOptions& options) const = 0;

  /// An image's labels, as a page shows them.
  [[nodiscard]] virtual std::vector<report::Shape> label_shapes(const Dataset& dataset,
                                                                const ImageRecord& image) const = 0;

  /// All of the report but its title.
  [[nodiscard]] virtual report::Page page(const report::Subject& subject) const = 0;
};

}  // namespace maskwright
