#include <algorithm>

#include <maskwright/core/spec/value.h>
#include <maskwright/data/convert/polygons.h>
#include <maskwright/data/convert/writers.h>
#include <maskwright/data/formats/readers.h>

namespace maskwright {
namespace {

bool has_mask(const Object& object) { return object.outline.kind != MaskKind::kNone; }

/// Ultralytics refuses a file that mixes boxes and polygons, so with `masks` a box is a polygon.
std::string rows_of(const Dataset& dataset, const ImageRecord& image, bool masks) {
  std::string text;
  for (const Object& object : dataset.objects_of(image)) {
    if (object.crowd) continue;
    const Box& whole = object.box;
    const cv::Rect2d seen =
        cv::Rect2d(whole.x, whole.y, whole.width, whole.height) & cv::Rect2d({}, image.size());
    const Box box{seen.x, seen.y, seen.width, seen.height};
    if (seen.empty() && !has_mask(object)) continue;
    const Points points = has_mask(object) ? one_polygon_of(dataset, object)
                          : masks          ? corners_of(box)
                                           : Points{centre_of(box), {box.width, box.height}};
    if (masks && points.size() < 3) continue;  // It covers no pixel.
    text += std::to_string(object.category);
    for (const cv::Point2d point : points) {
      text += fmt::format(" {:.9g} {:.9g}", point.x / image.width, point.y / image.height);
    }
    text += '\n';
  }
  return text;
}

std::string data_yaml(const SplitSets& sets) {
  const auto folder = [&](Split split) {
    const std::string name =
        "images/" + folder_of(sets.contains(split) ? split : sets.begin()->first);
    return name.substr(0, name.size() - 1);
  };
  std::string text =
      fmt::format("train: {}\nval: {}\n", folder(Split::kTrain), folder(Split::kVal));
  if (sets.contains(Split::kTest)) text += fmt::format("test: {}\n", folder(Split::kTest));
  const Classes& classes = sets.begin()->second.classes;
  text += fmt::format("nc: {}\nnames:\n", classes.size());
  for (size_t k = 0; k < classes.size(); ++k) {
    text += fmt::format("  {}: {}\n", k, spec_detail::yaml_string(classes[k].name));
  }
  return text;
}

}  // namespace

Plan plan_yolo(const SplitSets& sets, Faults& faults) {
  const bool masks = std::ranges::any_of(
      sets, [](const auto& set) { return std::ranges::any_of(set.second.objects, has_mask); });
  Plan plan{{"data.yaml", {}, [&] { return data_yaml(sets); }}};
  for (const auto& set : sets) {
    const Dataset& dataset = set.second;
    const size_t start = shared_start(dataset);
    for (const ImageRecord& image : dataset.images) {
      const std::string name = "images/" + folder_of(set.first) + image.name.substr(start);
      plan.push_back({name, image.bytes.file});
      plan.push_back(
          {yolo_label_file(name), {}, [&, masks] { return rows_of(dataset, image, masks); }});
      if (!image.upright) {
        faults.error("images labelled without their EXIF rotation",
                     "{}: is labelled without its EXIF rotation, which YOLO's labels cannot say; "
                     "remove the rotation from the file",
                     image.bytes.file);
      }
      for (const Object& object : dataset.objects_of(image)) {
        if (object.crowd) {
          faults.warn("crowd regions", "{}: has a crowd region, which YOLO lacks; it is left out",
                      image.name);
        } else if (masks && !has_mask(object)) {
          faults.warn("objects without a mask",
                      "{}: has an object with only a box, which becomes its polygon", image.name);
        }
      }
    }
  }
  return plan;
}

}  // namespace maskwright
