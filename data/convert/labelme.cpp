#include <cmath>

#include <maskwright/core/io/json_writer.h>
#include <maskwright/data/convert/polygons.h>
#include <maskwright/data/convert/writers.h>
#include <maskwright/data/labels/folder.h>
#include <maskwright/data/masks/runs.h>

namespace maskwright {
namespace {

/// In hundredths, where those stand for the same float.
double plain(double coordinate) {
  const double round = std::round(coordinate * 100) / 100;
  return polygon_coordinate(round) == coordinate ? round : coordinate;
}

std::string labelme_file(const Dataset& dataset, const ImageRecord& image) {
  std::string text;
  JsonWriter json(text, {.indent = 2});
  json.object(JsonLayout::kLines).member("version", "5.0.1").member("flags", JsonObject());
  json.key("shapes").list(JsonLayout::kLines);
  int groups = 0;
  for (const Object& object : dataset.objects_of(image)) {
    const bool box_only = object.outline.kind == MaskKind::kNone;
    const Points corners = corners_of(object.box);
    const std::vector<Points> parts =
        box_only ? std::vector<Points>(1, {corners[0], corners[2]}) : parts_of(dataset, object);
    const JsonValue group = parts.size() > 1 ? JsonValue(++groups) : JsonValue();
    JsonObject flags;
    if (object.crowd) flags["iscrowd"] = true;
    if (box_only) flags["box_only"] = true;
    for (const Points& part : parts) {
      json.object().member("label", dataset.classes[object.category].name).key("points").list();
      for (const cv::Point2d point : part)
        json.list().value(plain(point.x)).value(plain(point.y)).end();
      json.end().member("group_id", group).member("shape_type", box_only ? "rectangle" : "polygon");
      json.member("flags", flags).end();
    }
  }
  json.end().member("imagePath", file_name_of(image.name)).member("imageData", nullptr);
  json.member("imageHeight", image.height).member("imageWidth", image.width).end();
  return text + '\n';
}

}  // namespace

Plan plan_labelme(const SplitSets& sets, Faults& faults) {
  std::string names = "__ignore__\n_background_\n";  // As LabelMe's own converters want them.
  for (const Category& category : sets.begin()->second.classes) {
    if (category.name != "_background_") names += category.name + '\n';
  }
  Plan plan{{"labels.txt", {}, [names] { return names; }}};
  for (const auto& set : sets) {
    const Dataset& dataset = set.second;
    const size_t start = shared_start(dataset);
    for (const ImageRecord& image : dataset.images) {
      const std::string name = folder_of(set.first) + image.name.substr(start);
      plan.push_back({name, image.bytes.file});
      plan.push_back({std::string(without_extension(name)) + ".json", {}, [&] {
                        return labelme_file(dataset, image);
                      }});
      if (image.upright) continue;
      faults.warn("images that LabelMe will show turned",
                  "{}: is labelled without its EXIF rotation, but LabelMe shows it with it",
                  image.bytes.file);
    }
  }
  return plan;
}

}  // namespace maskwright
