#include <algorithm>
#include <chrono>
#include <iterator>

#include <maskwright/data/reading.h>
#include <maskwright/eval/evaluate.h>
#include <maskwright/eval/share.h>
#include <maskwright/eval/task_scoring.h>
#include <maskwright/runtime/predict_images.h>

namespace maskwright {

namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

ScoreOptions score_options(const Spec& spec) {
  return {.max_detections = spec.evaluate.max_detections,
          .masks = spec.model.include_mask,
          .boundaries = spec.evaluate.boundary};
}

/// Runs the model on this rank's images.
std::unique_ptr<Tally> predict_share(Predictor& predictor, const Dataset& dataset,
                                     const EvaluateOptions& options, int rank, int ranks,
                                     bool will_score) {
  if (dataset.classes.size() != predictor.classes().size()) {
    throw std::invalid_argument(fmt::format(
        "evaluate: the data set has {} classes and the model {}; load it with LoadOptions::classes",
        dataset.classes.size(), predictor.classes().size()));
  }
  if (rank < 0 || rank >= ranks) {
    throw std::invalid_argument(fmt::format("evaluate_share: got rank {} of {}", rank, ranks));
  }
  const Spec& spec = predictor.spec();
  size_t images = dataset.images.size();
  if (spec.evaluate.max_images > 0) images = std::min<size_t>(images, spec.evaluate.max_images);
  std::unique_ptr<Tally> tally =
      task<TaskScoring>(spec).tally(dataset, images, score_options(spec), will_score);

  const size_t count = (images + ranks - 1 - rank) / ranks;
  const auto image_of = [&](size_t i) { return static_cast<int32_t>(i * ranks + rank); };
  ImageStream stream{.count = count};
  stream.read = [&](size_t i) { return read_pixels(dataset.images[image_of(i)], spec); };
  stream.consume = [&](size_t i, const cv::Mat& /*image*/, Prediction prediction) {
    tally->add(image_of(i), std::move(prediction));
  };
  stream.name = [&](size_t i) {
    const ImageRecord& image = dataset.images[image_of(i)];
    return image.name.empty() ? image.id.text : image.name;
  };
  if (options.progress) {
    stream.progress = [&](size_t done) {
      options.progress(static_cast<int64_t>(done), static_cast<int64_t>(count));
    };
  }
  predict_images(predictor, stream);
  return tally;
}

}  // namespace

Evaluation evaluate(Predictor& predictor, const Dataset& dataset, const EvaluateOptions& options) {
  const Clock::time_point start = Clock::now();
  Evaluation evaluation = predict_share(predictor, dataset, options, 0, 1, true)->scored();
  evaluation.seconds = seconds_since(start);
  evaluation.origins = origins_of(predictor.spec(), dataset);
  return evaluation;
}

std::string evaluate_share(Predictor& predictor, const Dataset& dataset, int rank, int ranks,
                           const EvaluateOptions& options) {
  const Clock::time_point start = Clock::now();
  Share share{rank, ranks, score_options(predictor.spec()),
              predict_share(predictor, dataset, options, rank, ranks, false)->found()};
  share.found.seconds = seconds_since(start);
  return to_bytes(std::move(share));
}

Evaluation merge_shares(const std::vector<std::string>& shares, const Dataset& dataset) {
  const Clock::time_point start = Clock::now();
  Share first = share_from_bytes(shares.at(0));
  Evaluation& all = first.found;
  std::vector<bool> seen(first.ranks);
  seen.at(first.rank) = true;
  for (size_t i = 1; i < shares.size(); ++i) {
    Share share = share_from_bytes(shares[i]);
    seen.at(share.rank) = share.found.images == all.images && share.ranks == first.ranks;
    std::ranges::move(share.found.detections, std::back_inserter(all.detections));
    std::ranges::move(share.found.labelled, std::back_inserter(all.labelled));
    all.confusion.add(share.found.confusion);
    all.seconds = std::max(all.seconds, share.found.seconds);
  }
  if (shares.size() != seen.size() || std::ranges::count(seen, false) > 0 ||
      all.images > std::ssize(dataset.images)) {
    throw std::invalid_argument(fmt::format(
        "merge_shares: wanted one share of this data set from each of {} ranks", first.ranks));
  }
  std::ranges::stable_sort(all.detections, {}, &Detection::image);
  std::ranges::sort(all.labelled, {}, &LabelledImage::image);
  const double predicting = all.seconds;
  const TaskScoring& scoring = task<TaskScoring>(all);
  Evaluation evaluation = scoring.score(std::move(all), dataset, first.options);
  evaluation.seconds = predicting + seconds_since(start);
  return evaluation;
}

}  // namespace maskwright
