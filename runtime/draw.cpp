#include <fmt/format.h>
#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <cmath>
#include <functional>

#include <maskwright/core/batch_layout.h>
#include <maskwright/core/shortened.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/image/pixels.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/runtime/draw.h>
#include <maskwright/runtime/draw_objects.h>
#include <maskwright/runtime/lettering.h>

namespace maskwright {
namespace {

constexpr double kSidePerLine = 60;  // An object's line is a pixel wide for so many of its side.
constexpr double kSidePerLetter = 6;
constexpr double kSmallestLetters = 10;
constexpr double kLargestLetters = 13;  // On a picture of up to 600 by 600.
constexpr double kLetterStep = 1.25;    // Few sizes, so that captions keep still in a video.
constexpr double kCaptionOpacity = 0.7;
constexpr double kMostHidden = 0.15;  // The share of an object's box that captions may cover.

double side_of(const cv::Rect& box) { return std::sqrt(static_cast<double>(box.area())); }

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
    if (!options_.captions) return;
    for (const DrawnObject& item : items) {
      const cv::Rect box = on_picture(item.box);
      objects_.push_back({box, kMostHidden * box.area()});
    }
    for (const DrawnObject& item : items) draw_caption(item);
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
    for (const std::vector<cv::Point>& outline : outlines) {
      cv::polylines(picture_, outline, true, pale, thickness(cv::boundingRect(outline)),
                    cv::LINE_AA);
    }
  }

 private:
  struct Exposed {
    cv::Rect box;
    double spare = 0;  // The pixels of it that captions may still cover.
  };

  [[nodiscard]] int thickness(const cv::Rect& box) const {
    return cvRound(std::clamp(side_of(box) / kSidePerLine, 1.0, unit_));
  }

  [[nodiscard]] int letter_size(const cv::Rect& box) const {
    const double wanted =
        std::clamp(side_of(box) / kSidePerLetter, kSmallestLetters, kLargestLetters * unit_);
    const double steps = std::floor(std::log(wanted / kSmallestLetters) / std::log(kLetterStep));
    return cvRound(kSmallestLetters * std::pow(kLetterStep, steps));
  }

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
    if (!rect.empty()) cv::rectangle(picture_, rect, color, thickness(rect));
  }

  [[nodiscard]] bool is_free(const cv::Rect& place) const {
    const auto covers = [&](const cv::Rect& caption) { return !(caption & place).empty(); };
    const auto hides = [&](const Exposed& one) { return (one.box & place).area() > one.spare; };
    return place.y >= 0 && place.br().y <= picture_.rows &&
           std::ranges::none_of(captions_, covers) && std::ranges::none_of(objects_, hides);
  }

  /// Above the box, inside it or below it: the first place that hides no caption and no object.
  /// Without such a place there is no caption.
  void draw_caption(const DrawnObject& item) {
    const cv::Rect box = on_picture(item.box);
    if (box.empty()) return;
    const int letters = letter_size(box);
    const cv::Mat ink = Lettering::standard().render(item.caption, letters);
    const cv::Point margin(letters / 4, letters / 10);
    const cv::Size size(std::min(ink.cols + 2 * margin.x, picture_.cols), ink.rows + 2 * margin.y);
    const int x = std::min(box.x, picture_.cols - size.width);
    for (const int y : {box.y - size.height, box.y, box.br().y, box.br().y - size.height}) {
      const cv::Rect place({x, y}, size);
      if (!is_free(place)) continue;
      paint_caption(place, ink, margin, item.color);
      captions_.push_back(place);
      for (Exposed& one : objects_) one.spare -= (one.box & place).area();
      return;
    }
  }

  void paint_caption(const cv::Rect& place, const cv::Mat& ink, cv::Point margin,
                     const cv::Vec3b& color) {
    // White on a dark shade of the colour stays legible over whatever shows through.
    const cv::Vec3f ground = cv::Vec3f(color) * (0.45 * kCaptionOpacity);
    const cv::Rect inked(margin, ink.size());
    for (int y = 0; y < place.height; ++y) {
      auto* row = picture_.ptr<cv::Vec3b>(place.y + y, place.x);
      for (int x = 0; x < place.width; ++x) {
        const cv::Vec3f behind = cv::Vec3f(row[x]) * (1 - kCaptionOpacity) + ground;
        const cv::Point at(x, y);
        const double cover = inked.contains(at) ? ink.at<uint8_t>(at - margin) / 255.0 : 0;
        row[x] = behind + (cv::Vec3f::all(255) - behind) * cover;
      }
    }
  }

  const DrawOptions& options_;
  cv::Size own_size_;
  double scale_;
  double unit_;  // Of the widest lines and largest text: 1 on a picture of up to 600 by 600.
  cv::Mat picture_;
  std::vector<cv::Rect> captions_;
  std::vector<Exposed> objects_;
};

}  // namespace

std::string drawable_name(const Category& category) {
  constexpr size_t kLongest = 32;
  const std::string name = shortened(category.name, kLongest);
  if (std::ranges::all_of(category.name, [](unsigned char c) { return c <= '~'; })) return name;
  // The mark of direction keeps the numbers that follow out of a name that runs from the right.
  return Lettering::standard().has_fonts() ? name + "\u200e"
                                           : name + " #" + shortened(category.id.text, kLongest);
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
  for (size_t i = 0; i < detections.size(); ++i) {
    const Detection& one = detections[i];
    if (one.score < options.threshold) continue;
    const bool tracked = i < options.ids.size() && options.ids[i] >= 0;
    items.push_back(
        {one.box, options.masks && !one.mask.empty() ? rle_of(one, image.size()) : Rle{},
         tracked ? class_color(static_cast<int>(options.ids[i] % INT32_MAX))
                 : object_color(classes, one.category, items.size()),
         fmt::format("{}{} {:.0f}%", drawable_name(classes.at(one.category)),
                     tracked ? fmt::format(" #{}", options.ids[i]) : "", 100 * one.score)});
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
