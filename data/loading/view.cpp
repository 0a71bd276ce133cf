#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <cmath>

#include <maskwright/data/loading/view.h>

namespace maskwright {
namespace {

int scaled(int length, double factor) {
  return static_cast<int>(std::clamp(std::round(length * factor), 1.0, 1e9));
}

/// Where a side of `length` starts on a canvas side: at random if it overhangs.
int draw_start(int length, int canvas, bool centred, bool tiled, Random& random) {
  const int excess = length - canvas;
  if (excess <= 0) return centred ? -excess / 2 : 0;
  // Uniform tiles would almost never show an image's border, so some are pushed against it.
  const int push = tiled ? canvas / 2 : 0;
  return -std::clamp(static_cast<int>(random.below(excess + 1 + 2 * push)) - push, 0, excess);
}

/// Moves each edge in by up to `ratio`, and stretches what is left over `area`.
cv::Rect zoom_in(const cv::Rect& area, double ratio, Random& random) {
  const auto stretch = [&](int start, int length) {
    const double before = random.uniform(0, ratio);
    const double after = random.uniform(0, ratio);
    const int stretched = scaled(length, 1 / std::max(1 - before - after, 0.05));
    return std::pair(start - std::min(static_cast<int>(before * stretched), stretched - length),
                     stretched);
  };
  const auto [x, width] = stretch(area.x, area.width);
  const auto [y, height] = stretch(area.y, area.height);
  return {x, y, width, height};
}

}  // namespace

View draw_view(const Spec& spec, cv::Size image, cv::Size canvas, Random& random, bool may_crop) {
  const AugmentSpec& augment = spec.data.augment;
  const TileSpec& tiles = spec.data.tiles;
  const Fit fit = input_fit(spec);
  double scale = augment.scale ? random.uniform((*augment.scale)[0], (*augment.scale)[1]) : 1;
  if (tiles.enabled) scale *= tiles.scale;
  const cv::Size base = tiles.enabled ? image : fit_image(image, input_size(spec), fit).area.size();

  cv::Rect area(0, 0, scaled(base.width, scale), scaled(base.height, scale));
  const bool centred = fit != Fit::kPadCorner && !tiles.enabled;
  area.x = draw_start(area.width, canvas.width, centred, tiles.enabled, random);
  area.y = draw_start(area.height, canvas.height, centred, tiles.enabled, random);
  if (may_crop && random.chance(augment.crop)) area = zoom_in(area, augment.crop_ratio, random);

  View view{{image, area}, area & cv::Rect({}, canvas)};
  view.flip_x = random.chance(augment.horizontal_flip);
  view.flip_y = random.chance(augment.vertical_flip);
  return view;
}

void paint_view(const cv::Mat& image, const View& view, Interpolation interpolation,
                cv::Mat canvas) {
  place_image(image, view.placement, interpolation, canvas);
  if (!view.flip_x && !view.flip_y) return;
  cv::Mat shown = canvas(view.visible);
  cv::flip(shown, shown, !view.flip_y ? 1 : view.flip_x ? -1 : 0);
}

cv::Matx23d Turn::onto(cv::Rect cell, cv::Point2d pivot) const {
  const double cosine = std::cos(degrees * CV_PI / 180);
  const double sine = std::sin(degrees * CV_PI / 180);
  cv::Matx33d move(cosine, -sine, (1 - cosine) * pivot.x + sine * pivot.y, sine, cosine,
                   (1 - cosine) * pivot.y - sine * pivot.x, 0, 0, 1);
  cv::Size size = upright(cell.size());
  for (int i = 0; i < quarters; ++i, size = {size.height, size.width})
    move = cv::Matx33d(0, -1, size.height, 1, 0, 0, 0, 0, 1) * move;
  return cv::Matx23d(1, 0, cell.x, 0, 1, cell.y) * move;
}

// A kind that is off draws nothing, so that it moves no other draw.
Turn draw_turn(const AugmentSpec& augment, Random& random) {
  Turn turn;
  if (augment.quarter_turn > 0 && random.chance(*augment.quarter_turn))
    turn.quarters = 1 + static_cast<int>(random.below(3));
  if (augment.rotation > 0 && random.chance(0.5))
    turn.degrees = random.uniform(-augment.rotation, augment.rotation);
  return turn;
}

namespace {

/// Each row takes a random stretch of one table, since drawing a number for each sample is slow.
void add_noise(cv::Mat pixels, double deviation, Random& random) {
  constexpr int kSpare = 1 << 18;
  constexpr int kLongestRow = 16384 * 16;
  static const cv::Mat table = [] {
    cv::Mat numbers(1, kLongestRow + kSpare, CV_32F);
    cv::RNG(1).fill(numbers, cv::RNG::NORMAL, 0, 1);
    return numbers;
  }();
  for (int y = 0; y < pixels.rows; ++y) {
    cv::Mat row = pixels.row(y).reshape(1);
    const auto start = static_cast<int>(random.below(kSpare));
    cv::addWeighted(row, 1, table.colRange(start, start + row.cols), deviation, 0, row,
                    row.depth());
  }
}

void mix_colors(const AugmentSpec& augment, Random& random, cv::Mat pixels) {
  const double reach = augment.color_jitter.value_or(0);
  const double hue = augment.hue.value_or(0);
  if (reach == 0 && augment.brightness == 0 && hue == 0) return;
  const auto factor = [&] { return random.uniform(std::max(1 - reach, 0.0), 1 + reach); };
  const double brightness = factor();
  const double contrast = factor();
  const double saturation = factor();
  const double shift = 255 * random.uniform(-augment.brightness, augment.brightness);

  // All are linear, so one pass applies them. Every eighth row tells the mean well enough.
  const cv::Vec3d luma(0.299, 0.587, 0.114);
  const cv::Mat rows((pixels.rows + 7) / 8, pixels.cols, pixels.type(), pixels.data,
                     pixels.step * 8);
  const bool colored = pixels.channels() == 3;
  const cv::Scalar mean = cv::mean(colored ? rows : rows.reshape(1));
  const double grey = colored ? luma.dot({mean[0], mean[1], mean[2]}) : mean[0];
  const double gain = brightness * contrast;
  const double offset = brightness * (1 - contrast) * grey + shift;
  if (!colored || (saturation == 1 && hue == 0)) return pixels.convertTo(pixels, -1, gain, offset);
  cv::Matx34f mix;
  for (int out = 0; out < 3; ++out) {
    for (int in = 0; in < 3; ++in) {
      mix(out, in) =
          static_cast<float>(gain * ((1 - saturation) * luma[in] + (in == out ? saturation : 0)));
    }
    mix(out, 3) = static_cast<float>(offset);
  }
  if (hue > 0) {
    // A turn about the axis of the greys.
    const double angle = 2 * CV_PI * random.uniform(-hue, hue);
    const auto share = [&](int third) {
      return static_cast<float>((1 + 2 * std::cos(angle + third * 2 * CV_PI / 3)) / 3);
    };
    mix = cv::Matx33f(share(0), share(1), share(2), share(2), share(0), share(1), share(1),
                      share(2), share(0)) *
          mix;
  }
  cv::transform(pixels, pixels, mix);
}

}  // namespace

void jitter_colors(const AugmentSpec& augment, Random& random, cv::Mat pixels) {
  mix_colors(augment, random, pixels);
  if (augment.blur > 0 && random.chance(0.5)) {
    const double deviation = std::max(0.1, random.uniform(0, *augment.blur));
    cv::GaussianBlur(pixels, pixels, {}, deviation, deviation,
                     cv::BORDER_REFLECT | cv::BORDER_ISOLATED);
  }
  if (augment.noise > 0 && random.chance(0.5))
    add_noise(pixels, 255 * random.uniform(0, *augment.noise), random);
}

}  // namespace maskwright
