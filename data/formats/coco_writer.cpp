#include <fmt/format.h>

#include <maskwright/core/io/files.h>
#include <maskwright/core/io/json_writer.h>
#include <maskwright/data/formats/coco.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/data/outline.h>

namespace maskwright {
namespace {

/// The shortest number that reads back as this coordinate.
double shortest(float coordinate) {
  const double number = std::stod(fmt::format("{}", coordinate));
  return polygon_coordinate(number) == coordinate ? number : coordinate;
}

void write_outline(JsonWriter& json, const Outline& outline, const OutlinePool& pool) {
  if (outline.kind == MaskKind::kRuns) {
    json.object().member("size", std::array{outline.height, outline.width});
    json.member("counts", compress_runs(words_of(outline, pool))).end();
    return;
  }
  json.list();
  for (const std::vector<float>& part : polygons_of(outline, pool)) {
    json.list();
    for (const float coordinate : part) json.value(shortest(coordinate));
    json.end();
  }
  json.end();
}

}  // namespace

std::string coco_text(const Dataset& dataset, std::string_view kind) {
  std::string text;
  JsonWriter json(text);
  json.object(JsonLayout::kRows).key("categories").list(JsonLayout::kLines);
  for (const Category& category : dataset.classes) {
    json.object().member("id", category.id).member("name", category.name).end();
  }
  json.end().key("images").list(JsonLayout::kLines);
  for (const ImageRecord& image : dataset.images) {
    json.object().member("id", image.id).member("file_name", image.name);
    json.member("height", image.height).member("width", image.width).end();
  }
  json.end().key("annotations").list(JsonLayout::kLines);
  int64_t id = 0;
  for (const Object& object : dataset.objects) {
    const Box& box = object.box;
    json.object().member("id", ++id).member("image_id", dataset.images[object.image].id);
    json.member("category_id", dataset.classes[object.category].id);
    json.member("bbox", std::array{box.x, box.y, box.width, box.height})
        .member("area", object.area);
    json.member("iscrowd", object.crowd ? 1 : 0).key("segmentation");
    write_outline(json, object.outline, dataset.outlines);
    json.end();
  }
  json.end().key("info").object().key("description");
  text += '"';  // The seal, which sums up all before it, is the description.
  return sealed(std::move(text), kind, "\"}}\n");
}

void write_coco(const std::filesystem::path& file, const Dataset& dataset, std::string_view kind) {
  write_file(file, coco_text(dataset, kind));
}

}  // namespace maskwright
