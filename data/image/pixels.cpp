#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>

#include <maskwright/core/log.h>
#include <maskwright/data/image/pixels.h>

namespace maskwright {
namespace {

using Range = std::array<double, 2>;  // The samples that become 0 and 255.

constexpr double kFewLevels = 32;

/// Calls `visit(y, samples)` for each row, with its samples as doubles.
template <typename Visit>
void for_rows(const cv::Mat& samples, const Visit& visit) {
  cv::Mat row;
  for (int y = 0; y < samples.rows; ++y) {
    samples.row(y).convertTo(row, CV_64F);
    visit(y, std::span<const double>(row.ptr<double>(), row.total() * row.channels()));
  }
}

std::vector<int> first_channels(int count) {
  std::vector<int> channels(count);
  std::iota(channels.begin(), channels.end(), 0);
  return channels;
}

cv::Mat with_channels(const cv::Mat& pixels, int channels) {
  if (pixels.channels() == channels) return pixels;
  cv::Mat converted;
  cv::cvtColor(pixels, converted, channels == 1 ? cv::COLOR_RGB2GRAY : cv::COLOR_GRAY2RGB);
  return converted;
}

void check_is_image(const cv::Mat& image) {
  if (image.empty()) refuse("the image is empty; cv::imread gives that for a file it cannot read");
  if (image.dims != 2) refuse("the image has {} dimensions; give rows and columns", image.dims);
}

/// What an image's measurements span.
struct Extent {
  double low = std::numeric_limits<double>::max();
  double high = std::numeric_limits<double>::lowest();
  bool gaps = false;  // Some samples are no data.
};

Extent extent_of(const cv::Mat& samples, const NoData& no_data) {
  Extent extent;
  for_rows(samples, [&](int /*y*/, std::span<const double> row) {
    for (const double value : row) {
      if (no_data.holds(value)) {
        extent.gaps = true;
      } else {
        extent.low = std::min(extent.low, value);
        extent.high = std::max(extent.high, value);
      }
    }
  });
  return extent.low <= extent.high ? extent : Extent{0, 0, true};
}

/// One range serves all channels. No data is black.
cv::Mat scaled(const cv::Mat& samples, const std::vector<Range>& ranges, const NoData& no_data) {
  const size_t channels = samples.channels();
  cv::Mat pixels(samples.size(), CV_32FC(samples.channels()));
  for_rows(samples, [&](int y, std::span<const double> row) {
    auto* out = pixels.ptr<float>(y);
    for (size_t c = 0; c < channels; ++c) {
      const auto [low, high] = ranges[c % ranges.size()];
      const double factor = 255 / (high - low);
      for (size_t i = c; i < row.size(); i += channels) {
        const double value = no_data.holds(row[i]) ? 0 : (row[i] - low) * factor;
        out[i] = static_cast<float>(std::clamp<double>(value, kLeastPixel, kMostPixel));
      }
    }
  });
  return pixels;
}

cv::Mat to_bytes(const cv::Mat& samples, const Range& range) {
  const auto [low, high] = range;
  cv::Mat bytes;
  samples.convertTo(bytes, CV_8U, 255 / (high - low), -low * 255 / (high - low));
  return bytes;
}

/// What the type of the samples suggests. Signed and floating-point ones have no agreed range.
Range usual_range(int depth, int bits, const Extent& extent) {
  if (depth == CV_16U) return {0, std::ldexp(65535, bits > 8 ? bits - 16 : 0)};
  return {std::min(extent.low, 0.0), extent.high <= 1 ? 1 : std::max(extent.high, 255.0)};
}

double levels_in(const Extent& extent, const Range& range) {
  return 255 * (extent.high - extent.low) / (range[1] - range[0]);
}

/// Whether `range` turns every sample into a whole number, as it does for a copy of 8-bit pixels.
bool is_8_bit_copy(const cv::Mat& samples, const Range& range, const NoData& no_data) {
  bool whole = true;
  for_rows(samples, [&](int /*y*/, std::span<const double> row) {
    whole = whole && std::ranges::all_of(row, [&](double value) {
              const double level = 255 * (value - range[0]) / (range[1] - range[0]);
              return no_data.holds(value) || std::abs(level - std::round(level)) < 1e-3;
            });
  });
  return whole;
}

/// The usual range, unless that leaves few levels: cameras put 10 to 14 bits into 16.
Range own_range(const cv::Mat& samples, const Range& usual, const Extent& extent,
                const NoData& no_data) {
  if (is_8_bit_copy(samples, usual, no_data)) return usual;
  Range range = usual;
  if (samples.depth() == CV_16U) {
    for (const double top : {16383, 4095, 1023, 255}) {
      if (extent.high <= top) range[1] = std::min(range[1], top);
    }
  }
  const bool faint = levels_in(extent, range) < kFewLevels && extent.high > extent.low;
  return faint ? Range{extent.low, extent.high} : range;
}

enum class Scaling { kUsual, kOwn };

/// `unlike_usual` is set if the usual range leaves the image few levels.
cv::Mat to_8_bits(const cv::Mat& samples, int bits, const NoData& no_data, Scaling scaling,
                  bool* unlike_usual = nullptr) {
  if (samples.depth() == CV_8U) return samples;
  const Extent extent = extent_of(samples, no_data);
  const Range usual = usual_range(samples.depth(), bits, extent);
  const Range own = own_range(samples, usual, extent, no_data);
  if (unlike_usual != nullptr)
    *unlike_usual = own != usual && levels_in(extent, usual) < kFewLevels;
  const Range& range = scaling == Scaling::kOwn ? own : usual;
  // A fixed range never suffered from no data, and models have learned what it made of it.
  const bool fixed = scaling == Scaling::kUsual && samples.depth() == CV_16U;
  if (fixed || (!extent.gaps && range[0] <= 0)) return to_bytes(samples, range);
  return to_bytes(scaled(samples, {range}, no_data), {0, 255});
}

/// Grey or RGB, of any number of channels.
cv::Mat visible_channels(const cv::Mat& samples) {
  return take_channels(samples, first_channels(samples.channels() < 3 ? 1 : 3));
}

/// A range of other numbers was taken from deeper samples, of which 8-bit ones are a picture.
bool is_for_bytes(const std::vector<Range>& ranges) {
  double highest = 0;
  for (const auto& [low, high] : ranges) {
    if (low < 0 || high > 255) return false;
    highest = std::max(highest, high);
  }
  return highest >= kFewLevels / 2;
}

void warn_if_outside(const cv::Mat& pixels, const std::vector<Range>& ranges,
                     const std::string& name) {
  static std::atomic<bool> told = false;
  if (told) return;
  double low = 0;
  double high = 0;
  cv::minMaxIdx(pixels.reshape(1), &low, &high);
  const bool dark = high < 1 && high > low;
  if ((dark || cv::mean(pixels.reshape(1))[0] > kMostPixel / 2) && !told.exchange(true)) {
    log_warning(
        "{}: its samples lie {} the model's range of {} to {}; if the images are of another kind "
        "than it trained on, set data.pixel_range=[[LOW, HIGH]]",
        name, dark ? "below" : "far above", ranges[0][0], ranges[0][1]);
  }
}

void warn_of_no_range(Scaling scaling, const std::string& name) {
  static std::atomic<bool> told = false;
  if (told.exchange(true)) return;
  log_warning(
      "{}: uses little of its type's range and the model has none of its own, so {}; "
      "data.pixel_range=[[LOW, HIGH]] gives the samples that are black and white",
      name,
      scaling == Scaling::kOwn ? "each such image is scaled by its own values"
                               : "it gets few grey levels, as in the model's release");
}

}  // namespace

cv::Mat take_channels(const cv::Mat& samples, const std::vector<int>& channels) {
  if (channels == first_channels(samples.channels())) return samples;
  cv::Mat taken(samples.size(), CV_MAKETYPE(samples.depth(), static_cast<int>(channels.size())));
  std::vector<int> pairs;
  for (const int from : channels)
    pairs.insert(pairs.end(), {from, static_cast<int>(pairs.size() / 2)});
  cv::mixChannels(&samples, 1, &taken, 1, pairs.data(), channels.size());
  return taken;
}

NoData::NoData(const StoredImage& image, const std::vector<double>& more) : values_(more) {
  if (image.no_data) values_.push_back(*image.no_data);
  if (image.samples.depth() != CV_32F) return;
  for (double& value : values_) {
    if (std::abs(value) < std::numeric_limits<float>::max()) value = static_cast<float>(value);
  }
}

bool has_pixel_range(const Spec& spec) {
  return spec.data.pixel_range && !spec.data.pixel_range->empty();
}

int pixel_type(const Spec& spec) {
  return CV_MAKETYPE(has_pixel_range(spec) ? CV_32F : CV_8U, spec.model.input_channels);
}

Array empty_pixels(const Spec& spec, int64_t count, cv::Size size, const Allocator& allocator) {
  return Array::empty(has_pixel_range(spec) ? DType::kFloat32 : DType::kUInt8,
                      {count, size.height, size.width, spec.model.input_channels}, allocator);
}

StoredOptions stored_options(const Spec& spec) {
  return {.alpha = spec.model.input_channels % 2 == 0 || !spec.data.channels.empty(),
          .pages_as_channels = spec.data.pages_as_channels};
}

std::vector<int> channels_taken(int channels, bool alpha, const Spec& spec,
                                const std::string& name) {
  const auto is_plain = [](int64_t count) { return count == 1 || count == 3; };
  const int wanted = spec.model.input_channels;
  std::vector<int> taken = spec.data.channels;
  if (taken.empty()) {
    const bool spare = is_plain(wanted) ? is_plain(channels - 1) : alpha && channels == wanted + 1;
    taken = first_channels(channels - (spare ? 1 : 0));
  } else if (const int last = std::ranges::max(taken); last >= channels) {
    refuse("{}: has {}, but data.channels asks for number {}, counting from 0", name,
           count_of(channels, "channel"), last);
  }
  const int64_t count = std::ssize(taken);
  if (count == wanted || (is_plain(count) && is_plain(wanted))) return taken;
  if (!spec.data.channels.empty()) {
    refuse("data.channels lists {}, but the model takes {}", count_of(count, "channel"), wanted);
  }
  refuse("{}: has {}, but the model takes {}{}", name, count_of(channels, "channel"), wanted,
         channels > wanted ? "; data.channels lists those to take" : "");
}

StoredImage expanded(StoredImage image) {
  if (image.samples.depth() != CV_8U) return image;
  if (!image.palette.empty()) {
    image.palette.resize(256);
    cv::LUT(take_channels(image.samples, {0, 0, 0}), cv::Mat(image.palette), image.samples);
    image.alpha = false;
    image.palette.clear();
  } else if (image.bits > 0 && image.bits < 8) {
    image.samples = to_bytes(image.samples, {0, (1 << image.bits) - 1.0});
  }
  image.bits = 8;
  return image;
}

cv::Mat to_pixels(const StoredImage& stored, const Spec& spec, const std::string& name) {
  check_is_image(stored.samples);
  const StoredImage image = expanded(stored);
  const int wanted = spec.model.input_channels;
  // A model without even an empty range is older than ranges, and saw a TIFF's first page only.
  const bool old = !spec.data.pixel_range;
  const bool first_page =
      old && image.from_pages && spec.data.channels.empty() && (wanted == 1 || wanted == 3);
  const cv::Mat samples =
      take_channels(image.samples,
                    first_page ? std::vector{0}
                               : channels_taken(image.samples.channels(), image.alpha, spec, name));
  const NoData no_data(image, spec.data.no_data);
  if (!has_pixel_range(spec)) {
    const Scaling scaling = old ? Scaling::kUsual : Scaling::kOwn;
    bool faint = false;
    const cv::Mat bytes = to_8_bits(samples, image.bits, no_data, scaling, &faint);
    if (faint) warn_of_no_range(scaling, name);
    return with_channels(bytes, wanted);
  }

  const std::vector<Range>& ranges = *spec.data.pixel_range;
  if (ranges.size() != 1 && std::ssize(ranges) != wanted) {
    refuse("data.pixel_range has {} ranges, but the model takes {}; give one, or one for each",
           ranges.size(), count_of(wanted, "channel"));
  }
  cv::Mat pixels;
  if (samples.depth() == CV_8U && !is_for_bytes(ranges)) {
    samples.convertTo(pixels, CV_32F);
  } else {
    pixels = scaled(samples.channels() < wanted ? take_channels(samples, {0, 0, 0}) : samples,
                    ranges, no_data);
    warn_if_outside(pixels, ranges, name);
  }
  return with_channels(pixels, wanted);
}

cv::Mat to_measurements(const StoredImage& stored) {
  const StoredImage image = expanded(stored);
  const NoData no_data(image, {});
  const int depth = image.samples.depth();
  if (!image.no_data || depth == CV_8U || !extent_of(image.samples, no_data).gaps) {
    return image.samples;
  }
  cv::Mat floats;
  image.samples.convertTo(floats, depth == CV_32S || depth == CV_64F ? CV_64F : CV_32F);
  cv::Mat flat = floats.reshape(1);
  flat.setTo(std::numeric_limits<double>::quiet_NaN(), flat == *image.no_data);
  return floats;
}

cv::Mat picture_of_pixels(const cv::Mat& pixels) {
  // Two channels are magenta and green, as microscopists show them.
  const cv::Mat shown =
      pixels.channels() == 2 ? take_channels(pixels, {0, 1, 0}) : visible_channels(pixels);
  return shown.depth() == CV_8U ? shown : to_bytes(shown, {0, 255});
}

cv::Mat picture_of(const StoredImage& stored) {
  check_is_image(stored.samples);
  const StoredImage image = expanded(stored);
  const bool two = image.samples.channels() == 2 && !image.alpha;
  return to_8_bits(two ? take_channels(image.samples, {0, 1, 0}) : visible_channels(image.samples),
                   image.bits, NoData(image, {}), Scaling::kOwn);
}

cv::Mat to_8_bit_image(const StoredImage& stored, int channels) {
  check_is_image(stored.samples);
  const StoredImage image = expanded(stored);
  const cv::Mat samples =
      image.from_pages ? take_channels(image.samples, {0}) : visible_channels(image.samples);
  if (channels != 1 && channels != 3) {
    refuse("an 8-bit image is grey or RGB, and not of {} channels; read_samples gives them all",
           channels);
  }
  return with_channels(to_8_bits(samples, image.bits, NoData(image, {}), Scaling::kUsual),
                       channels);
}

}  // namespace maskwright
