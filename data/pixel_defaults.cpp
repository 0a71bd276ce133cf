#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>

#include <maskwright/core/limits.h>
#include <maskwright/core/log.h>
#include <maskwright/core/random.h>
#include <maskwright/core/threads.h>
#include <maskwright/data/image/pixels.h>
#include <maskwright/data/pixel_defaults.h>
#include <maskwright/data/reading.h>

namespace maskwright {
namespace {

using Range = std::array<double, 2>;

constexpr const char* kChannelsKey = "model.input_channels";
constexpr int64_t kSurveyImages = 64;
constexpr int64_t kLeastSurveyImages = 4;
constexpr int64_t kSurveyPixels = int64_t{1} << 28;  // Decoded, in all.
constexpr int kPixelsAnImage = 16'384;               // Looked at.
constexpr double kOutliers = 0.001;  // At each end: hot pixels must not set the range.

double quantile_of(std::vector<double>& values, double share) {
  const auto at = values.begin() + std::llround(share * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), at, values.end());
  return *at;
}

bool is_deep(const ImageRecord& image) { return image.bits > 8; }

/// As the file has them, with alpha.
int channels_of(const ImageRecord& image, const Spec& spec) {
  return image.channels * (spec.data.pages_as_channels && image.page == 0 ? image.pages : 1);
}

/// Some pixels of each of a few images, spread over those that are `wanted`: one column each.
template <typename Wanted>
std::vector<StoredImage> survey(const Dataset& set, const StoredOptions& options,
                                const Wanted& wanted) {
  std::vector<const ImageRecord*> records;
  int64_t largest = 1;
  for (const ImageRecord& image : set.images) {
    if (!wanted(image)) continue;
    records.push_back(&image);
    largest = std::max(largest, int64_t{image.width} * image.height);
  }
  const size_t count = std::min<size_t>(
      records.size(), std::clamp(kSurveyPixels / largest, kLeastSurveyImages, kSurveyImages));
  std::vector<StoredImage> images(count);
  parallel_for(count, [&](size_t i) {
    try {
      images[i] = expanded(read_stored(*records[i * records.size() / count], options));
    } catch (const InputError&) {
      return;  // Whoever needs this image says what is wrong with it.
    }
    const cv::Mat all = images[i].samples;
    const size_t taken = std::min<size_t>(all.total(), kPixelsAnImage);
    cv::Mat some(static_cast<int>(taken), 1, all.type());
    Random random{i};
    for (size_t k = 0; k < taken; ++k) {
      const size_t at = taken == all.total() ? k : random.below(all.total());
      std::copy_n(all.ptr(static_cast<int>(at / all.cols), static_cast<int>(at % all.cols)),
                  all.elemSize(), some.ptr(static_cast<int>(k)));
    }
    images[i].samples = some;
  });
  std::erase_if(images, [](const StoredImage& image) { return image.samples.empty(); });
  return images;
}

void append_channel(const StoredImage& image, int channel, const NoData& no_data,
                    std::vector<double>& values) {
  cv::Mat plane;
  cv::extractChannel(image.samples, plane, channel);
  for (const double value : cv::Mat_<double>(plane)) {
    if (!no_data.holds(value)) values.push_back(value);
  }
}

/// Programs call a TIFF's last band alpha whatever it is. Transparency is mostly full or none.
bool alpha_is_measured(const Dataset& set) {
  int votes = 0;
  for (const StoredImage& image : survey(set, {}, [](const auto& one) { return one.alpha; })) {
    std::vector<double> values;
    if (image.alpha) append_channel(image, image.samples.channels() - 1, {image, {}}, values);
    const double low = values.empty() ? 0 : std::ranges::min(values);
    const double high = values.empty() ? 0 : std::ranges::max(values);
    const auto between =
        std::ranges::count_if(values, [&](double v) { return v > low && v < high; });
    votes += 2 * between > std::ssize(values) ? 1 : -1;
  }
  return votes > 0;
}

int channels_for(const Spec& spec, const Dataset& set, bool deep, const Spec* trained) {
  if (!spec.data.channels.empty()) return static_cast<int>(spec.data.channels.size());
  const bool with_alpha =
      std::ranges::all_of(set.images, &ImageRecord::alpha) && alpha_is_measured(set);
  std::map<int, int64_t> images_with;
  for (const ImageRecord& image : set.images) {
    ++images_with[channels_of(image, spec) - (image.alpha && !with_alpha ? 1 : 0)];
  }
  const int fewest = images_with.begin()->first;
  const int most = images_with.rbegin()->first;
  if (most <= 4 && (fewest == 1 || fewest == 3)) {
    if (trained != nullptr && trained->model.input_channels == 1) return 1;
    // 8-bit grey has always been read as RGB, and a model that is there has its three channels.
    return most == 1 && deep && trained == nullptr && spec.train.distill.teacher.empty() ? 1 : 3;
  }
  const int usual = std::ranges::max_element(images_with, {}, [](const auto& entry) {
                      return entry.second;
                    })->first;
  if (usual > kMaxChannels) {
    refuse(
        "{}: its images have {} channels, and a model takes up to {}; data.channels lists those "
        "to take",
        set.name, usual, kMaxChannels);
  }
  return usual;
}

/// Outwards to a thousandth or so of its width, so that spec.yaml stays readable.
Range tidy(const Range& range) {
  const double step = std::pow(10, std::floor(std::log10(range[1] - range[0])) - 3);
  const auto round = [](double value) { return std::stod(fmt::format("{:.15g}", value)); };
  const Range tidied{round(std::floor(range[0] / step + 1e-6) * step),
                     round(std::ceil(range[1] / step - 1e-6) * step)};
  return tidied[0] < tidied[1] ? tidied : range;
}

Range range_of(std::vector<double>& values) {
  if (values.empty()) return {0, 1};
  for (const double outliers : {kOutliers, 0.0}) {
    const Range range{quantile_of(values, outliers), quantile_of(values, 1 - outliers)};
    if (range[1] - range[0] > 1e-30) return tidy(range);
  }
  return {values[0], values[0] + std::max(1.0, std::abs(values[0]))};
}

/// Empty if the images are 8-bit, or 16-bit copies of such.
std::vector<Range> measure_ranges(const Spec& spec, const Dataset& set) {
  const int channels = spec.model.input_channels;
  std::vector<std::vector<double>> values(channels);
  bool copies = true;
  for (const StoredImage& image : survey(set, stored_options(spec), is_deep)) {
    const std::vector<int> taken =
        channels_taken(image.samples.channels(), image.alpha, spec, set.name);
    const NoData no_data(image, spec.data.no_data);
    for (size_t c = 0; c < std::max(taken.size(), values.size()); ++c) {
      append_channel(image, taken[c % taken.size()], no_data, values[c % channels]);
    }
    copies = copies && image.samples.depth() == CV_16U;
  }
  std::vector<Range> ranges;
  for (std::vector<double>& channel : values) {
    copies = copies &&
             std::ranges::all_of(channel, [](double value) { return std::fmod(value, 257) == 0; });
    ranges.push_back(range_of(channel));
  }
  return copies ? std::vector<Range>() : ranges;
}

/// Whether the data would look much the same in the `known` ranges as in its own.
bool suits(const std::vector<Range>& known, const std::vector<Range>& own) {
  if (own.empty() || (known.size() != 1 && known.size() != own.size())) return false;
  for (size_t c = 0; c < own.size(); ++c) {
    const auto [low, high] = known[c % known.size()];
    const double width = high - low;
    if (own[c][0] < low - width || own[c][1] > high + width || own[c][1] - own[c][0] < width / 4) {
      return false;
    }
  }
  return true;
}

}  // namespace

void check_channels(const Spec& spec, const Dataset& dataset, Faults& faults) {
  for (const ImageRecord& image : dataset.images) {
    if (image.channels == 0) continue;
    try {
      (void)channels_taken(channels_of(image, spec), image.alpha, spec, describe(image));
    } catch (const InputError& error) {
      faults.error("images of other channels than the model's", "{}", error.what());
    }
  }
}

void choose_pixels(Spec& spec, const Dataset& train_set, const Spec* trained) {
  const auto is_probed = [](const ImageRecord& image) { return image.channels > 0; };
  if (train_set.images.empty() || !std::ranges::all_of(train_set.images, is_probed)) {
    if (!spec.data.pixel_range) spec.data.pixel_range.emplace();
    return;
  }
  ModelSpec& model = spec.model;
  const bool open =
      !spec.named_keys.contains(kChannelsKey) && model.input_channels == ModelSpec().input_channels;
  if (open) {
    const bool deep = std::ranges::all_of(train_set.images, is_deep);
    model.input_channels = channels_for(spec, train_set, deep, trained);
    spec.named_keys.insert(kChannelsKey);
  }
  Faults refusing;
  check_channels(spec, train_set, refusing);

  if (!spec.data.pixel_range) {
    spec.data.pixel_range = measure_ranges(spec, train_set);
    if (trained != nullptr && has_pixel_range(*trained) &&
        suits(*trained->data.pixel_range, *spec.data.pixel_range)) {
      spec.data.pixel_range = trained->data.pixel_range;
    }
    // Copies of 8-bit images give what those give.
    if (open && spec.data.channels.empty() && trained == nullptr && model.input_channels == 1 &&
        !has_pixel_range(spec)) {
      model.input_channels = 3;
    }
  }

  // A stem that was made for other channels cannot tell the new ones apart until it has learned.
  const int before = trained != nullptr ? trained->model.input_channels : 3;
  const bool same = model.input_channels == before || (model.input_channels == 1 && before == 3);
  if (!same && (!model.freeze_blocks ||
                (trained != nullptr && model.freeze_blocks == trained->model.freeze_blocks))) {
    model.freeze_blocks.emplace();
  }
}

double training_scale(const Spec& spec, const Dataset& train_set) {
  if (spec.data.tiles.enabled || train_set.images.empty()) return spec.data.tiles.scale;
  std::vector<double> scales;
  for (const ImageRecord& image : train_set.images) {
    const Placement placement = fit_image(image.size(), input_size(spec), input_fit(spec));
    scales.push_back(std::sqrt(placement.scale_x() * placement.scale_y()));
  }
  return std::stod(fmt::format("{:.4g}", quantile_of(scales, 0.5)));
}

void hint_at_tiles(const Spec& spec, const Dataset& train_set) {
  constexpr double kTinyObject = 16;  // Input pixels.
  if (spec.data.tiles.enabled) return;
  const double scale = training_scale(spec, train_set);
  std::vector<double> sides;
  for (const Object& object : train_set.objects) {
    sides.push_back(scale * std::sqrt(object.box.width * object.box.height));
  }
  if (sides.empty() ? scale > 1.0 / 8 : scale > 1.0 / 3 || quantile_of(sides, 0.5) >= kTinyObject) {
    return;
  }
  log_warning(
      "{}: its images are shrunk to {:.3g}% of their width{}; data.tiles.enabled=true "
      "trains on tiles at full size",
      train_set.name, 100 * scale,
      sides.empty()
          ? ""
          : fmt::format(", and a typical object to {:.2g} pixels", quantile_of(sides, 0.5)));
}

}  // namespace maskwright
