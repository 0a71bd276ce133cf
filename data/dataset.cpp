#include <algorithm>
#include <cmath>

#include <maskwright/core/io/output_guard.h>
#include <maskwright/core/limits.h>
#include <maskwright/core/threads.h>
#include <maskwright/data/dataset.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/data/outline.h>
#include <maskwright/data/reading.h>

namespace maskwright {
namespace {

bool has_size(const Box& box) { return box.width > 0 && box.height > 0; }

/// Where the image's size is not known, the mask is made on a grid that holds all of it.
Rle whole_mask(const Dataset& dataset, const Object& object) {
  if (dataset.images[object.image].width > 0) return dataset.rle_of(object);
  constexpr float kMaxSide = 1 << 15;
  float side = 1;
  for (const std::vector<float>& part : polygons_of(object.outline, dataset.outlines)) {
    side = std::max(side, std::ceil(std::ranges::max(part)));
  }
  const auto grid = static_cast<int>(std::min(side + 1, kMaxSide));
  return outline_to_rle(object.outline, dataset.outlines, grid, grid);
}

void derive_box_and_area(const Dataset& dataset, Object& object, Faults& faults) {
  const ImageRecord& image = dataset.images[object.image];
  const bool box_was_given = object.box.width != kUnknown;
  const bool had_size = has_size(object.box);
  if (object.outline.kind != MaskKind::kNone) {
    const Rle mask = whole_mask(dataset, object);
    if (!had_size) object.box = runs_box(mask.counts, mask.height);
    if (object.area < 0) object.area = static_cast<double>(runs_area(mask.counts));
  } else if (object.area < 0) {
    object.area = object.box.width * object.box.height;
  }
  if (!has_size(object.box)) {
    faults.warn("objects of no size", "{}: an object of image {} covers no pixel and is dropped",
                dataset.name, image.id.text);
  } else if (box_was_given && !had_size) {
    faults.warn("boxes of no size",
                "{}: an object of image {} has a box of no size; the box around its mask is used",
                dataset.name, image.id.text);
  }
}

/// A stable counting sort.
void group_by_image(Dataset& dataset) {
  for (ImageRecord& image : dataset.images) image.object_count = 0;
  for (const Object& object : dataset.objects) ++dataset.images[object.image].object_count;
  std::vector<uint32_t> next;
  uint32_t total = 0;
  for (ImageRecord& image : dataset.images) {
    next.push_back(image.first_object = total);
    total += image.object_count;
  }
  if (std::ranges::is_sorted(dataset.objects, {}, &Object::image)) return;
  std::vector<Object> grouped(total);
  for (const Object& object : dataset.objects) grouped[next[object.image]++] = object;
  dataset.objects = std::move(grouped);
}

}  // namespace

Rle Dataset::rle_of(const Object& object) const {
  const ImageRecord& image = images[object.image];
  return outline_to_rle(object.outline, outlines, image.height, image.width);
}

void finish_objects(Dataset& dataset, Faults& faults) {
  std::vector<Object*> incomplete;
  for (Object& object : dataset.objects) {
    if (!has_size(object.box) || object.area < 0) incomplete.push_back(&object);
  }
  parallel_for(incomplete.size(),
               [&](size_t i) { derive_box_and_area(dataset, *incomplete[i], faults); });
  std::erase_if(dataset.objects, [](const Object& object) { return !has_size(object.box); });
  group_by_image(dataset);
  for (const ImageRecord& image : dataset.images) {
    if (image.object_count <= kMaxObjectsPerImage) continue;
    faults.error("images with too many objects", "{}: image {} has {} objects; the limit is {}",
                 dataset.name, image.id.text, image.object_count, kMaxObjectsPerImage);
  }
}

void keep_images(Dataset& dataset, const std::vector<uint8_t>& keep) {
  if (std::ranges::count(keep, 0) == 0) return;
  std::vector<ImageRecord> images;
  std::vector<Object> objects;
  for (size_t i = 0; i < dataset.images.size(); ++i) {
    if (keep[i] == 0) continue;
    for (const Object& object : dataset.objects_of(dataset.images[i])) {
      objects.emplace_back(object).image = static_cast<int32_t>(images.size());
    }
    images.push_back(std::move(dataset.images[i]));
  }
  dataset.images = std::move(images);
  dataset.objects = std::move(objects);
  group_by_image(dataset);
}

}  // namespace maskwright
