#pragma once

#include <opencv2/core.hpp>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <maskwright/data/masks/rle.h>
#include <maskwright/eval/report/html.h>

/// Images in a page, under shapes that can be switched off. It takes no script.
namespace maskwright::report {

enum class Layer : uint8_t { kLabel, kPrediction };

enum class Mark : uint8_t {
  kPlain,
  kMissed,
  kWrong,
  kRanked,  // A table on the page lists it.
};

struct Shape {
  Layer layer = Layer::kLabel;
  Mark mark = Mark::kPlain;
  std::string caption;
  Html outline;            // From `trace`; it may be empty.
  std::optional<Box> box;  // An object's. Without one it is a region, whose caption shows on hover.
  bool boxed = false;      // Draw the box also where there is an outline and no mark.
  std::optional<cv::Vec3b> color;  // Instead of the layer's, if there is no mark.
};

struct Scene {
  std::string name;
  std::string note;
  cv::Mat image;  // 8-bit RGB or grey.
  std::vector<Shape> shapes;
  bool predicted = false;  // Whether a model has seen it, even if it found nothing.
};

/// An SVG path around the pixels that are not 0. Of very many specks it keeps the largest.
/// corner: where the bitmap lies in its image.
[[nodiscard]] Html trace(const cv::Mat& bitmap, cv::Point corner = {});
[[nodiscard]] Html trace(const Rle& mask);

/// Makes `count` scenes on all cores. One whose files can no longer be read says so instead.
/// id: a word that no other gallery of the page has.
[[nodiscard]] Html gallery(std::string_view id, size_t count,
                           const std::function<Scene(size_t)>& scene);

}  // namespace maskwright::report
