#include <algorithm>
#include <chrono>
#include <iterator>
#include <mutex>
#include <stdexcept>

#include <maskwright/core/log.h>
#include <maskwright/data/reading.h>
#include <maskwright/eval/evaluate.h>
#include <maskwright/eval/measure.h>
#include <maskwright/eval/predict_images.h>
#include <maskwright/eval/share.h>

namespace maskwright {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

template <typename T>
void move_to_end(std::vector<T>& from, std::vector<T>& to) {
  to.insert(to.end(), std::make_move_iterator(from.begin()), std::make_move_iterator(from.end()));
  from = {};
}

std::vector<uint32_t> label_runs(const cv::Mat& labels) {
  std::vector<uint32_t> runs;
  const uint8_t* last = labels.data + labels.total();
  for (const uint8_t* start = labels.data; start != last;) {
    const uint8_t* end = std::find_if(start, last, [&](uint8_t label) { return label != *start; });
    runs.insert(runs.end(), {*start, static_cast<uint32_t>(end - start)});
    start = end;
  }
  return runs;
}

Share empty_share(const Predictor& predictor, const Dataset& dataset, int rank, int ranks) {
  if (dataset.classes.size() != predictor.classes().size()) {
    throw std::invalid_argument(fmt::format(
        "evaluate: the data set has {} classes and the model {}; load it with LoadOptions::classes",
        dataset.classes.size(), predictor.classes().size()));
  }
  if (rank < 0 || rank >= ranks) {
    throw std::invalid_argument(fmt::format("evaluate_share: got rank {} of {}", rank, ranks));
  }
  const Spec& spec = predictor.spec();
  Share share{.task = spec.task, .rank = rank, .ranks = ranks, .images = dataset.images.size()};
  if (spec.evaluate.max_images > 0)
    share.images = std::min<uint64_t>(share.images, spec.evaluate.max_images);
  const bool semantic = spec.task == TaskKind::kUnet;
  share.options = {.max_detections = spec.evaluate.max_detections,
                   .masks = spec.model.include_mask && !semantic};
  if (semantic) share.confusion = Confusion(static_cast<int>(dataset.classes.size()));
  return share;
}

/// Fills in a share's predictions. `on_detections` gets each image's, on any thread.
void predict_share(Predictor& predictor, const Dataset& dataset, const EvaluateOptions& options,
                   Share& share,
                   const std::function<void(size_t image, const Detections&)>& on_detections = {}) {
  const size_t count = (share.images + share.ranks - 1 - share.rank) / share.ranks;
  const auto image_of = [&](size_t i) {
    return static_cast<int32_t>(i * share.ranks + share.rank);
  };
  const bool semantic = share.task == TaskKind::kUnet;
  std::vector<Detections> found(count);
  share.labelled.resize(semantic ? count : 0);
  std::mutex mutex;

  const auto keep_detections = [&](size_t i, const cv::Mat&, Prediction prediction) {
    found[i] = std::move(prediction.detections);
    for (Detection& detection : found[i]) detection.image = image_of(i);
    if (on_detections) on_detections(image_of(i), found[i]);
  };
  const auto count_labels = [&](size_t i, const cv::Mat&, const Prediction& prediction) {
    const cv::Mat& labels = prediction.labels;
    Confusion own(static_cast<int>(dataset.classes.size()));
    own.add(read_labels(dataset, dataset.images[image_of(i)]), labels);
    share.labelled[i] = {image_of(i), labels.size(), own.mean(&PixelFigures::iou),
                         label_runs(labels)};
    const std::lock_guard lock(mutex);
    share.confusion.add(own);
  };

  const int channels = predictor.spec().model.input_channels;
  ImageStream stream{.count = count, .consume = keep_detections};
  if (semantic) stream.consume = count_labels;
  stream.read = [&](size_t i) { return read_image(dataset.images[image_of(i)], channels); };
  if (options.progress) {
    stream.progress = [&](size_t done) {
      options.progress(static_cast<int64_t>(done), static_cast<int64_t>(count));
    };
  }
  predict_images(predictor, stream);
  for (Detections& detections : found) move_to_end(detections, share.detections);
}

Evaluation conclude(Share share, CocoScores scores, const Dataset& dataset) {
  Evaluation evaluation = share.task == TaskKind::kUnet
                              ? summarize(std::move(share.confusion), dataset.classes)
                              : summarize(std::move(scores), dataset.classes);
  evaluation.images = static_cast<int64_t>(share.images);
  evaluation.detections = std::move(share.detections);
  evaluation.labelled = std::move(share.labelled);
  return evaluation;
}

}  // namespace

Evaluation evaluate(Predictor& predictor, const Dataset& dataset, const EvaluateOptions& options) {
  const Clock::time_point start = Clock::now();
  Share share = empty_share(predictor, dataset, 0, 1);
  const Measurer measurer(dataset, share.options);
  std::vector<Measurements> measured(share.images);
  predict_share(predictor, dataset, options, share, [&](size_t image, const Detections& found) {
    for (const Detection& detection : found) measurer.add(detection, measured[image]);
  });
  CocoScores scores;
  if (share.task == TaskKind::kMaskRcnn)
    scores = score(dataset, share.images, measured, share.options);
  Evaluation evaluation = conclude(std::move(share), std::move(scores), dataset);
  evaluation.seconds = seconds_since(start);
  evaluation.origins = origins_of(predictor.spec(), dataset);
  return evaluation;
}

std::string evaluate_share(Predictor& predictor, const Dataset& dataset, int rank, int ranks,
                           const EvaluateOptions& options) {
  const Clock::time_point start = Clock::now();
  Share share = empty_share(predictor, dataset, rank, ranks);
  predict_share(predictor, dataset, options, share);
  share.seconds = seconds_since(start);
  return to_bytes(std::move(share));
}

Evaluation merge_shares(const std::vector<std::string>& shares, const Dataset& dataset) {
  const Clock::time_point start = Clock::now();
  Share all = share_from_bytes(shares.at(0));
  std::vector<bool> seen(all.ranks);
  seen.at(all.rank) = true;
  for (size_t i = 1; i < shares.size(); ++i) {
    Share share = share_from_bytes(shares[i]);
    seen.at(share.rank) = share.images == all.images && share.ranks == all.ranks;
    move_to_end(share.detections, all.detections);
    move_to_end(share.labelled, all.labelled);
    all.confusion.add(share.confusion);
    all.seconds = std::max(all.seconds, share.seconds);
  }
  if (shares.size() != seen.size() || std::ranges::count(seen, false) > 0 ||
      all.images > dataset.images.size()) {
    throw std::invalid_argument(fmt::format(
        "merge_shares: wanted one share of this data set from each of {} ranks", all.ranks));
  }
  std::ranges::stable_sort(all.detections, {}, &Detection::image);
  std::ranges::sort(all.labelled, {}, &LabelledImage::image);

  CocoScores scores;
  if (all.task == TaskKind::kMaskRcnn)
    scores = score(dataset, all.images, all.detections, all.options);
  const double predicting = all.seconds;
  Evaluation evaluation = conclude(std::move(all), std::move(scores), dataset);
  evaluation.seconds = predicting + seconds_since(start);
  return evaluation;
}

}  // namespace maskwright
