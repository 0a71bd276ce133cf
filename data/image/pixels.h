#pragma once

#include <opencv2/core.hpp>

#include <cstdint>
#include <string>
#include <vector>

#include <maskwright/core/array.h>
#include <maskwright/core/spec.h>
#include <maskwright/data/image/formats.h>

// From the samples in a file to the pixels that a model takes: `model.input_channels` channels, in
// which 0 is black and 255 white. They are bytes, or floats if the spec has a `data.pixel_range`.
namespace maskwright {

/// Floats go on beyond black and white, up to these.
inline constexpr float kLeastPixel = -8 * 255;
inline constexpr float kMostPixel = 9 * 255;

[[nodiscard]] bool has_pixel_range(const Spec& spec);

/// OpenCV's type of the model's pixels.
[[nodiscard]] int pixel_type(const Spec& spec);

/// Uninitialized pixels [count, H, W, C].
[[nodiscard]] Array empty_pixels(const Spec& spec, int64_t count, cv::Size size,
                                 const Allocator& allocator = {});

/// How to decode a file for the model.
[[nodiscard]] StoredOptions stored_options(const Spec& spec);

/// Which of an image's channels the model takes: as many as it has, or else one for a model of
/// three or three for a model of one. Refuses an image that does not fit.
[[nodiscard]] std::vector<int> channels_taken(int channels, bool alpha, const Spec& spec,
                                              const std::string& name);

/// The values that are no measurement, besides NaN and the infinities.
class NoData {
 public:
  NoData(const StoredImage& image, const std::vector<double>& more);

  [[nodiscard]] bool holds(double value) const {
    constexpr double kFill = 1e30;  // Programs fill with the type's extremes, and do not say so.
    for (const double one : values_) {
      if (value == one) return true;
    }
    return !(value > -kFill && value < kFill);
  }

 private:
  std::vector<double> values_;
};

/// It may share the samples' memory.
[[nodiscard]] cv::Mat take_channels(const cv::Mat& samples, const std::vector<int>& channels);

/// With its palette applied, and samples of under 8 bits spread over 0 to 255.
[[nodiscard]] StoredImage expanded(StoredImage image);

/// It may share the samples' memory.
[[nodiscard]] cv::Mat to_pixels(const StoredImage& image, const Spec& spec,
                                const std::string& name);

/// The expanded samples, as floats with NaN if some are no data: all that `to_pixels` needs.
[[nodiscard]] cv::Mat to_measurements(const StoredImage& image);

/// A model's pixels to look at: 8-bit grey or RGB.
[[nodiscard]] cv::Mat picture_of_pixels(const cv::Mat& pixels);

/// Any image to look at, scaled by its own values: 8-bit grey or RGB.
[[nodiscard]] cv::Mat picture_of(const StoredImage& image);

/// As `to_8_bit_image`; of more than four channels, the first three count.
[[nodiscard]] cv::Mat to_8_bit_image(const StoredImage& image, int channels);

}  // namespace maskwright
