#include <algorithm>

#include <maskwright/data/ids.h>
#include <maskwright/data/masks/overlap.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/data/outline.h>
#include <maskwright/eval/annotate.h>
#include <maskwright/runtime/polygons.h>

namespace maskwright {
namespace {

void add_mask(const Rle& mask, int category, std::vector<Annotation>& annotations) {
  constexpr double kMostWrong = 0.08;
  const Box box = runs_box(mask.counts, mask.height);
  if (box.width == 0) return;
  auto& [object, pool] = annotations.emplace_back();
  object = {.box = box, .area = static_cast<double>(runs_area(mask.counts)), .category = category};
  object.outline = append_outline(polygons_of(mask), pool);
  const Rle traced = outline_to_rle(object.outline, pool, mask.height, mask.width);
  const auto wrong = static_cast<double>(runs_area(traced.counts) + runs_area(mask.counts) -
                                         2 * shared_area(traced.counts, mask.counts));
  // A few pixels along the edge are a large share of a small object.
  if (wrong <= std::max(kMostWrong * object.area, (box.width + box.height) / 2)) return;
  pool.clear();
  object.outline = append_outline(mask, pool);
}

}  // namespace

std::vector<Annotation> annotate(const Prediction& prediction, cv::Size image) {
  std::vector<Annotation> annotations;
  for (const Detection& one : prediction.detections) {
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
