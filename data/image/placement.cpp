#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <cmath>

#include <maskwright/core/task.h>
#include <maskwright/data/image/image.h>

namespace maskwright {
namespace {

int to_opencv(Interpolation interpolation) {
  if (interpolation == Interpolation::kBicubic) return cv::INTER_CUBIC;
  return interpolation == Interpolation::kArea ? cv::INTER_AREA : cv::INTER_LINEAR;
}

/// Takes the pixel under each centre. OpenCV's nearest modes are shifted or round differently.
void place_nearest(const cv::Mat& image, const cv::Rect& area, const cv::Rect& visible,
                   cv::Mat& target) {
  const auto source = [](int64_t i, int64_t from, int64_t to) {
    return static_cast<int>((2 * i + 1) * from / (2 * to));
  };
  const auto channels = static_cast<int>(image.elemSize());  // Each byte is copied alone.
  std::vector<int> offsets;
  for (int x = visible.x; x < visible.br().x; ++x) {
    for (int c = 0; c < channels; ++c)
      offsets.push_back(source(x - area.x, image.cols, area.width) * channels + c);
  }
  for (int y = 0; y < visible.height; ++y) {
    const uint8_t* from = image.ptr(source(visible.y + y - area.y, image.rows, area.height));
    uint8_t* to = target.ptr(y);
    for (const int offset : offsets) *to++ = from[offset];
  }
}

/// Calls `resample(from, to)`, plane by plane where OpenCV's method takes too few channels.
template <typename Resample>
void by_planes(const cv::Mat& from, cv::Mat& to, int method, const Resample& resample) {
  if (from.channels() <= 4 || method == cv::INTER_LINEAR) return resample(from, to);
  cv::Mat plane;
  cv::Mat resampled(to.size(), to.depth());
  for (int c = 0; c < from.channels(); ++c) {
    cv::extractChannel(from, plane, c);
    resample(plane, resampled);
    cv::insertChannel(resampled, to, c);
  }
}

void resize_into(const cv::Mat& image, int method, cv::Mat& target) {
  by_planes(image, target, method, [&](const cv::Mat& from, cv::Mat& to) {
    cv::resize(from, to, to.size(), 0, 0, method);
  });
}

/// Slower for each pixel than cv::resize, but computes only the pixels that show.
void place_window(const cv::Mat& image, const Placement& placement, const cv::Rect& visible,
                  int method, cv::Mat& target) {
  constexpr int kMargin = 3;  // The reach of a bicubic kernel, and the rounding to whole pixels.
  const cv::Point2d first = placement.to_image({visible.x + 0.5, visible.y + 0.5});
  const cv::Point margin(kMargin, kMargin);
  const cv::Rect window =
      cv::Rect(cv::Point(first) - margin, cv::Point(placement.to_image(visible.br())) + margin) &
      cv::Rect({}, image.size());
  const cv::Matx23d to_window(1 / placement.scale_x(), 0, first.x - 0.5 - window.x, 0,
                              1 / placement.scale_y(), first.y - 0.5 - window.y);
  by_planes(image(window), target, method, [&](const cv::Mat& from, cv::Mat& to) {
    cv::warpAffine(from, to, to_window, to.size(), method | cv::WARP_INVERSE_MAP,
                   cv::BORDER_REPLICATE);
  });
}

void blacken_around(cv::Mat& input, const cv::Rect& kept) {
  const size_t pixel = input.elemSize();
  for (int y = 0; y < input.rows; ++y) {
    uint8_t* row = input.ptr(y);
    const bool shows = y >= kept.y && y < kept.br().y;
    std::fill(row, row + (shows ? kept.x : input.cols) * pixel, 0);
    if (shows) std::fill(row + kept.br().x * pixel, row + input.cols * pixel, 0);
  }
}

}  // namespace

Fit input_fit(const Spec& spec) { return task<TaskTraits>(spec).fit.value_or(spec.data.fit); }

cv::Size input_size(const Spec& spec) {
  const auto [height, width] = spec.data.image_size.value();
  return {width, height};
}

Placement fit_image(cv::Size image, cv::Size input, Fit fit) {
  if (fit == Fit::kStretch) return {image, {{}, input}};
  const double scale = std::min(static_cast<double>(input.width) / image.width,
                                static_cast<double>(input.height) / image.height);
  const cv::Size size(
      std::clamp(static_cast<int>(std::lround(image.width * scale)), 1, input.width),
      std::clamp(static_cast<int>(std::lround(image.height * scale)), 1, input.height));
  if (fit == Fit::kPadCorner) return {image, {{}, size}};
  return {image, {{(input.width - size.width) / 2, (input.height - size.height) / 2}, size}};
}

void place_image(const cv::Mat& image, const Placement& placement, Interpolation interpolation,
                 cv::Mat input) {
  CV_Assert(image.type() == input.type() && image.size() == placement.image);
  constexpr double kWindowCost = 4;  // Of a pixel by place_window, in pixels by cv::resize.
  const cv::Rect& area = placement.area;
  const cv::Rect visible = area & cv::Rect({}, input.size());
  blacken_around(input, visible);
  if (visible.empty()) return;
  cv::Mat target = input(visible);
  if (area.size() == image.size()) {
    image(visible - area.tl()).copyTo(target);
  } else if (interpolation == Interpolation::kNearest) {
    place_nearest(image, area, visible, target);
  } else if (visible == area) {
    resize_into(image, to_opencv(interpolation), target);
  } else if (static_cast<double>(area.width) * area.height <= kWindowCost * visible.area()) {
    cv::Mat whole(area.size(), image.type());
    resize_into(image, to_opencv(interpolation), whole);
    whole(visible - area.tl()).copyTo(target);
  } else {
    place_window(image, placement, visible, to_opencv(interpolation), target);
  }
}

cv::Mat image_view(const Array& images, int64_t n) {
  const std::vector<int64_t>& shape = images.shape;
  const int64_t channels = shape.size() > 3 ? shape[3] : 1;
  const int depth = images.dtype == DType::kFloat32 ? CV_32F : CV_8U;
  return {static_cast<int>(shape[1]), static_cast<int>(shape[2]),
          CV_MAKETYPE(depth, static_cast<int>(channels)),
          images.as<uint8_t>().data() + n * shape[1] * shape[2] * channels * size_of(images.dtype)};
}

}  // namespace maskwright
