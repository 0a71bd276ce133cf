#include <algorithm>
#include <cmath>
#include <set>

#include <maskwright/core/random.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/loading/sampler.h>
#include <maskwright/data/loading/visits.h>
#include <maskwright/data/task_data.h>

namespace maskwright {
namespace {

constexpr uint64_t kOrderDraws = 0x6f72646572;  // Sets these draws apart from others of the seed.

std::set<int> classes_in(const Dataset& dataset, const ImageRecord& image) {
  std::set<int> classes;
  for (const Object& object : dataset.objects_of(image)) {
    if (!object.crowd) classes.insert(object.category);
  }
  return classes;
}

/// As for LVIS: an image is repeated sqrt(threshold / share of images) times for its rarest class.
std::vector<double> repeat_factors(const Dataset& dataset, double threshold) {
  std::vector<double> factors(dataset.images.size(), 1);
  if (threshold <= 0) return factors;
  std::vector<double> images_with(dataset.classes.size());
  for (const ImageRecord& image : dataset.images) {
    for (const int category : classes_in(dataset, image)) ++images_with[category];
  }
  const double wanted = threshold * static_cast<double>(factors.size());
  for (size_t i = 0; i < factors.size(); ++i) {
    for (const int category : classes_in(dataset, dataset.images[i])) {
      factors[i] = std::max(factors[i], std::sqrt(wanted / images_with[category]));
    }
  }
  return factors;
}

/// The smallest canvas that holds the image at the top of the scale range, or else the input.
cv::Size canvas_needed(const ImageRecord& image, const Spec& spec) {
  const cv::Size input = input_size(spec);
  const cv::Size fitted = fit_image(image.size(), input, Fit::kPadCorner).area.size();
  const double scale = spec.data.augment.scale ? (*spec.data.augment.scale)[1] : 1;
  const int step = std::max(32, (1 << spec.model.fpn.max_level) / 2);
  const auto side = [&](int length, int limit) {
    return static_cast<int>(std::min<double>(std::ceil(length * scale / step) * step, limit));
  };
  return {side(fitted.width, input.width), side(fitted.height, input.height)};
}

}  // namespace

Sampler::Sampler(const Spec& spec, const Dataset& dataset, int global_batch, bool shuffle)
    : seed_(spec.seed),
      global_batch_(global_batch),
      shuffle_(shuffle),
      open_images_(shuffle ? count_open_images(spec, dataset, global_batch) : 0),
      repeats_(repeat_factors(dataset, shuffle ? spec.data.repeat_threshold.value_or(0) : 0)) {
  if (dataset.images.empty()) refuse("{}: has no images", dataset.name);
  const bool tiled = spec.data.tiles.enabled;
  const bool bucketed = shuffle && !tiled && task<TaskData>(spec).varies_canvas(spec);
  std::vector<cv::Size> needs;
  for (const ImageRecord& image : dataset.images) {
    if (shuffle && tiled) repeats_[needs.size()] *= tiles_in(image, spec);
    needs.push_back(bucketed ? canvas_needed(image, spec) : input_size(spec));
  }
  for (Bucket& bucket : choose_buckets(needs, global_batch)) {
    double length = 0;
    for (const int image : bucket.images) length += repeats_[image];
    streams_.push_back({std::move(bucket), std::llround(length)});
  }
}

std::pair<size_t, int64_t> Sampler::turn_of(int64_t batch) const {
  // Each stream takes evenly spaced turns, and leaves the others to the streams after it.
  int64_t rest = epoch_size();
  for (size_t stream = 0;; ++stream) {
    const int64_t length = streams_[stream].length;
    const auto turns_before = [&](int64_t index) { return (index * length + rest / 2) / rest; };
    if (turns_before(batch + 1) > turns_before(batch)) return {stream, turns_before(batch)};
    batch -= turns_before(batch);
    rest -= length;
  }
}

std::vector<int> Sampler::make_pass(size_t stream, int64_t pass) const {
  const auto& [bucket, length] = streams_[stream];
  if (!shuffle_) return bucket.images;
  Random random{seed_, kOrderDraws, stream, static_cast<uint64_t>(pass)};
  // Evenly spaced marks from a random start: each image gets its repeats rounded up or down,
  // rightly on average, and every pass has the same length.
  double total = 0;
  for (const int image : bucket.images) total += repeats_[image];
  const double spacing = total / static_cast<double>(length);
  const double start = random.uniform(0, 1 - 1e-6);
  std::vector<int> order;
  double reach = 0;
  for (const int image : bucket.images) {
    reach += repeats_[image];
    while ((static_cast<double>(order.size()) + start) * spacing < reach) order.push_back(image);
  }
  order.resize(length, bucket.images.back());
  if (open_images_ > 0) return order_by_visits(order, open_images_, random);
  for (size_t i = order.size(); i > 1; --i) std::swap(order[i - 1], order[random.below(i)]);
  return order;
}

Sampler::Draw Sampler::draw(int64_t batch) const {
  const auto [stream, turn] = turn_of(batch);
  const int64_t length = streams_[stream].length;
  Draw draw{&streams_[stream].bucket};
  const std::lock_guard lock(mutex_);
  auto& [pass, order] = latest_pass_[stream];
  for (int64_t place = turn * global_batch_; place < (turn + 1) * global_batch_; ++place) {
    if (order.empty() || pass != place / length) {
      pass = place / length;
      order = make_pass(stream, pass);
    }
    draw.images.push_back(order[place % length]);
  }
  return draw;
}

int64_t Sampler::first_largest_batch() const {
  int64_t batch = 0;
  while (turn_of(batch).first != 0) ++batch;
  return batch;
}

std::vector<cv::Size> Sampler::canvases() const {
  std::vector<cv::Size> sizes;
  for (const Stream& stream : streams_) sizes.push_back(stream.bucket.canvas);
  return sizes;
}

int64_t Sampler::epoch_size() const {
  int64_t size = 0;
  for (const Stream& stream : streams_) size += stream.length;
  return size;
}

}  // namespace maskwright
