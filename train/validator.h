#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include <maskwright/core/predictor.h>
#include <maskwright/eval/at_thresholds.h>
#include <maskwright/eval/evaluation.h>
#include <maskwright/eval/report/review.h>
#include <maskwright/models/model.h>
#include <maskwright/train/group.h>
#include <maskwright/train/optimizer.h>
#include <maskwright/train/run/plan.h>

namespace maskwright {

/// Scores a model in training. It works on a copy, so evaluating never changes a run.
class Validator {
 public:
  Validator(const Plan& plan, Group& group) : plan_(plan), group_(group) {}

  /// The figures and `val_loss` of the scored weights. Every rank takes a share of the images and
  /// gets the same result. Without a val set it scores a few training images, for the report alone.
  /// If an image has turned unreadable it warns and gives nothing, as the run must go on.
  std::optional<std::map<std::string, double>> score(const Model& model,
                                                     const Optimizer& optimizer);

  /// The score thresholds that suit the weights of the last `score`. Training images give none.
  [[nodiscard]] std::vector<double> thresholds() const {
    return plan_.val_set ? thresholds_to_keep(evaluation_, dataset()) : std::vector<double>();
  }

  /// Writes report.html for the last `score`; a failure only warns. At the end of a run it also
  /// ranks the training labels, of as many images as take a small share of `run_seconds`.
  void write_report(double run_seconds);
  /// A few images of the last `score`.
  [[nodiscard]] cv::Mat draw_predictions() const;

 private:
  void copy_weights(const Model& model, const Optimizer& optimizer);
  [[nodiscard]] double mean_loss();
  [[nodiscard]] std::optional<LabelReview> review(double run_seconds);
  [[nodiscard]] const Dataset& dataset() const {
    return plan_.val_set ? *plan_.val_set : plan_.train_set;
  }

  const Plan& plan_;
  Group& group_;
  std::shared_ptr<Model> copy_;
  Evaluation evaluation_;
  std::unique_ptr<Predictor> last_predictor_;  // Of the last step, kept for the review.
};

}  // namespace maskwright
