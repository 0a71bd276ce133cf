#include <fmt/format.h>
#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <cmath>
#include <functional>

#include <maskwright/core/batch_layout.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/image/pixels.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/runtime/draw.h>
#include <maskwright/runtime/draw_objects.h>

namespace maskwright {
namespace {

constexpr int kFont = cv::FONT_HERSHEY_SIMPLEX;

class Canvas {
 public:
  Canvas(const cv::Mat& image, const DrawOptions& options)
      : options_(options), own_size_(image.size()) {
    const cv::Mat rgb =
        to_8_bit_image(picture_of({.samples = image, .alpha = image.channels() % 2 == 0}), 3);
    const int side = std::max(image.cols, image.rows);
    scale_ = options.max_side > 0 ? std::min(1.0, static_cast<double>(options.max_side) / side) : 1;
    scale_ = std::max(scale_, static_cast<double>(options.min_side) / side);
    const cv::Size size(std::max(1, cvRound(image.cols * scale_)),
                        std::max(1, cvRound(image.rows * scale_)));
    cv::resize(rgb, picture_, size, 0, 0, cv::INTER_AREA);
    unit_ = std::max(1.0, std::sqrt(static_cast<double>(size.area())) / 600);
  }

  [[nodiscard]] const cv::Mat& picture() const { return picture_; }

  /// items: most important first. Small masks go over large ones, and captions over all.
  void draw(const std::vector<DrawnObject>& items) {
    std::vector<const DrawnObject*> by_size;
    for (const DrawnObject& item : items) by_size.push_back(&item);
    std::ranges::stable_sort(by_size, std::greater(), [](const DrawnObject* item) {
      return item->box.width * item->box.height;
    });
    for (const DrawnObject* item : by_size) {
      if (options_.masks && !item->mask.counts.empty()) draw_mask(item->mask, item->color);
      if (options_.boxes) draw_box(item->box, item->color);
    }
    for (const DrawnObject& item : items) {
      if (options_.captions) draw_caption(item);
    }
  }

  /// Tints and outlines where `bitmap`, which lies over `area` of the picture, is not 0.
  void shade(const cv::Mat& bitmap, const cv::Rect& area, const cv::Vec3b& color) {
    cv::Mat part = picture_(area);
    cv::Mat tinted(area.size(), CV_8UC3, cv::Scalar(color));
    cv::addWeighted(part, 1 - options_.opacity, tinted, options_.opacity, 0, tinted);
    tinted.copyTo(part, bitmap);
    std::vector<std::vector<cv::Point>> outlines;
    cv::findContours(bitmap, outlines, cv::RETR_LIST, cv::CHAIN_APPROX_SIMPLE, area.tl());
    const cv::Scalar pale = (cv::Scalar(color) + cv::Scalar::all(255)) * 0.5;
    cv::polylines(picture_, outlines, true, pale, thickness(), cv::LINE_AA);
  }

 private:
  [[nodiscard]] int thickness() const { return cvRound(unit_); }

  [[nodiscard]] cv::Rect2d on_picture(const Box& box) const {
    return cv::Rect2d(box.x * scale_, box.y * scale_, box.width * scale_, box.height * scale_) &
           cv::Rect2d({}, cv::Size2d(picture_.size()));
  }

  void draw_mask(const Rle& mask, const cv::Vec3b& color) {
    const Box box = runs_box(mask.counts, mask.height);
    const cv::Rect window =
        cv::Rect(cv::Rect2d(box.x, box.y, box.width, box.height)) & cv::Rect({}, own_size_);
    const cv::Rect area = cv::Rect(on_picture(box)) & cv::Rect({}, picture_.size());
    if (window.empty() || area.empty()) return;
    cv::Mat bitmap;
    cv::resize(rle_to_bitmap(mask, window), bitmap, area.size(), 0, 0, cv::INTER_AREA);
    shade(bitmap, area, color);
  }

  void draw_box(const Box& box, const cv::Vec3b& color) {
    const cv::Rect rect = on_picture(box);
    if (!rect.empty()) cv::rectangle(picture_, rect, color, thickness());
  }

  /// Above the box, inside it or below it: the first place that covers no other caption.
  void draw_caption(const DrawnObject& item) {
    const double font_scale = 0.42 * unit_;
    int descent = 0;
    const cv::Size text = cv::getTextSize(item.caption, kFont, font_scale, thickness(), &descent);
    const int margin = cvRound(3 * unit_);
    const cv::Size size(text.width + 2 * margin, text.height + descent + margin);
    const cv::Rect box = on_picture(item.box);
    const int x = std::max(0, std::min(box.x, picture_.cols - size.width));
    for (const int y : {box.y - size.height, box.y, box.br().y, box.br().y - size.height}) {
      const cv::Rect place({x, y}, size);
      const auto covers = [&](const cv::Rect& other) { return !(other & place).empty(); };
      if (y < 0 || place.br().y > picture_.rows || std::ranges::any_of(captions_, covers)) continue;
      const bool light = 0.3 * item.color[0] + 0.59 * item.color[1] + 0.11 * item.color[2] > 135;
      cv::rectangle(picture_, place, item.color, cv::FILLED);
      cv::putText(picture_, item.caption, {x + margin, y + margin + text.height - 1}, kFont,
                  font_scale, cv::Scalar::all(light ? 16 : 255), thickness(), cv::LINE_AA);
      captions_.push_back(place);
      return;
    }
  }

  const DrawOptions& options_;
  cv::Size own_size_;
  double scale_;
  double unit_;  // Of lines and text: 1 on a picture of up to 600 by 600.
  cv::Mat picture_;
  std::vector<cv::Rect> captions_;
};

}  // namespace

std::string drawable_name(const Category& category) {
  constexpr size_t kLongest = 32;
  const auto ascii = [](std::string text) {
    std::erase_if(text, [](unsigned char c) { return (c & 0xc0U) == 0x80; });
    std::ranges::replace_if(
        text, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
    return text;
  };
  const std::string name = ascii(category.name);
  const std::string id = name == category.name ? "" : " #" + ascii(category.id.text);
  return name.substr(0, kLongest) + id.substr(0, kLongest);
}

cv::Vec3b object_color(const Classes& classes, int category, size_t object) {
  return class_color(classes.size() == 1 ? static_cast<int>(object) : category);
}

cv::Mat draw_objects(const cv::Mat& image, const std::vector<DrawnObject>& objects,
                     const DrawOptions& options) {
  Canvas canvas(image, options);
  canvas.draw(objects);
  return canvas.picture();
}

cv::Vec3b class_color(int index) {
  // Steps of the golden angle keep any few hues far apart.
  const auto hue = static_cast<float>(std::fmod(205 + 137.508 * index, 360));
  const cv::Mat hsv(1, 1, CV_32FC3,
                    cv::Scalar(hue, index % 3 == 2 ? 0.62 : 0.8, index % 2 == 0 ? 0.92 : 1));
  cv::Mat rgb;
  cv::cvtColor(hsv, rgb, cv::COLOR_HSV2RGB);
  return rgb.at<cv::Vec3f>(0) * 255;
}

cv::Mat draw_detections(const cv::Mat& image, std::span<const Detection> detections,
                        const Classes& classes, const DrawOptions& options) {
  std::vector<DrawnObject> items;
  for (const Detection& one : detections) {
    if (one.score < options.threshold) continue;
    items.push_back(
        {one.box, options.masks && !one.mask.empty() ? rle_of(one, image.size()) : Rle{},
         object_color(classes, one.category, items.size()),
         fmt::format("{} {:.0f}%", drawable_name(classes.at(one.category)), 100 * one.score)});
  }
  return draw_objects(image, items, options);
}

cv::Mat draw_labels(const cv::Mat& image, const cv::Mat& labels, const DrawOptions& options) {
  Canvas canvas(image, options);
  cv::Mat shown(canvas.picture().size(), CV_8UC1);
  place_image(labels, {labels.size(), {{}, shown.size()}}, Interpolation::kNearest, shown);
  std::array<bool, 256> present{};
  for (const uint8_t label : std::span(shown.data, shown.total())) present[label] = true;
  for (int label = 1; label < kIgnoreLabel; ++label) {
    if (present[label]) canvas.shade(shown == label, {{}, shown.size()}, class_color(label));
  }
  return canvas.picture();
}

}  // namespace maskwright
