#include <opencv2/imgproc.hpp>

#include <algorithm>

#include <maskwright/data/ids.h>
#include <maskwright/data/masks/overlap.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/data/outline.h>
#include <maskwright/eval/annotate.h>

namespace maskwright {
namespace {

std::vector<std::vector<float>> trace(const Rle& mask, const Box& box) {
  // Contours run through pixel centres. At twice the size they lie a quarter pixel from the edge.
  constexpr float kZoom = 2;
  const cv::Rect window(cv::Rect2d(box.x, box.y, box.width, box.height));
  cv::Mat bitmap;
  cv::resize(rle_to_bitmap(mask, window), bitmap, {}, kZoom, kZoom, cv::INTER_NEAREST);
  std::vector<std::vector<cv::Point>> contours;
  cv::findContours(bitmap, contours, cv::RETR_EXTERNAL, cv::CHAIN_APPROX_SIMPLE);

  std::vector<std::vector<float>> parts;
  for (const std::vector<cv::Point>& contour : contours) {
    std::vector<cv::Point> corners;
    cv::approxPolyDP(contour, corners, 0.9 * kZoom, true);
    if (corners.size() < 3) continue;
    std::vector<float>& part = parts.emplace_back();
    for (const cv::Point corner : corners) {
      const cv::Point2f point =
          (cv::Point2f(corner) + cv::Point2f(0.5, 0.5)) / kZoom + cv::Point2f(window.tl());
      part.insert(part.end(), {point.x, point.y});
    }
  }
  return parts;
}

void add_mask(const Rle& mask, int category, std::vector<Annotation>& annotations) {
  constexpr double kFaithful = 0.92;
  const Box box = runs_box(mask.counts, mask.height);
  if (box.width == 0) return;
  auto& [object, pool] = annotations.emplace_back();
  object = {.box = box, .area = static_cast<double>(runs_area(mask.counts)), .category = category};
  object.outline = append_outline(trace(mask, box), pool);
  const Rle traced = outline_to_rle(object.outline, pool, mask.height, mask.width);
  if (mask_iou(traced.counts, mask.counts) >= kFaithful) return;
  pool.clear();
  object.outline = append_outline(mask, pool);
}

}  // namespace

std::vector<Annotation> annotate(const Prediction& prediction, cv::Size image, double threshold) {
  std::vector<Annotation> annotations;
  for (const Detection& one : prediction.detections) {
    if (one.score < threshold) continue;
    if (one.mask.empty()) {
      annotations.push_back({{.box = one.box, .area = one.area, .category = one.category}, {}});
    } else {
      add_mask(rle_of(one, image), one.category, annotations);
    }
  }
  double highest = 0;
  if (!prediction.labels.empty()) cv::minMaxLoc(prediction.labels, nullptr, &highest);
  for (int label = 1; label <= highest; ++label)
    add_mask(bitmap_to_rle(prediction.labels == label), label, annotations);
  return annotations;
}

Dataset with_annotations(Dataset dataset, const std::vector<std::vector<Annotation>>& annotations) {
  // CVAT's importer wants numbers, and takes category 0 for no category.
  const auto usable = [](const Category& category) {
    return id_number(category.id).value_or(0) > 0;
  };
  const bool keep_ids = std::ranges::all_of(dataset.classes, usable);
  for (size_t k = 0; k < dataset.classes.size(); ++k) {
    Id& id = dataset.classes[k].id;
    id = {keep_ids ? id.text : std::to_string(k + 1)};
  }
  for (size_t i = 0; i < annotations.size(); ++i) {
    dataset.images[i].first_object = static_cast<uint32_t>(dataset.objects.size());
    dataset.images[i].object_count = static_cast<uint32_t>(annotations[i].size());
    for (const Annotation& annotation : annotations[i]) {
      Object& object = dataset.objects.emplace_back(annotation.object);
      object.image = static_cast<int32_t>(i);
      object.outline.offset += dataset.outlines.size();
      dataset.outlines.insert(dataset.outlines.end(), annotation.outline.begin(),
                              annotation.outline.end());
    }
  }
  return dataset;
}

}  // namespace maskwright
