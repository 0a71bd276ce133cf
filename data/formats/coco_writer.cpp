#include <fmt/format.h>

#include <maskwright/core/io/files.h>
#include <maskwright/data/formats/coco.h>
#include <maskwright/data/ids.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/data/outline.h>

namespace maskwright {
namespace {

std::string string_json(const std::string& text) { return id_json({text, true}); }

/// The shortest number that reads back as this coordinate.
std::string coordinate_json(float value) {
  std::string text = fmt::format("{}", value);
  if (polygon_coordinate(std::stod(text)) == value) return text;
  return fmt::format("{}", static_cast<double>(value));
}

std::string outline_json(const Outline& outline, const OutlinePool& pool) {
  if (outline.kind == MaskKind::kRuns) {
    return fmt::format(R"({{"size": [{}, {}], "counts": {}}})", outline.height, outline.width,
                       string_json(compress_runs(words_of(outline, pool))));
  }
  std::vector<std::string> parts;
  for (const std::vector<float>& part : polygons_of(outline, pool)) {
    std::vector<std::string> numbers;
    for (const float value : part) numbers.push_back(coordinate_json(value));
    parts.push_back(fmt::format("[{}]", fmt::join(numbers, ", ")));
  }
  return fmt::format("[{}]", fmt::join(parts, ", "));
}

}  // namespace

void write_coco(const std::filesystem::path& file, const Dataset& dataset, std::string_view kind) {
  std::vector<std::string> categories;
  for (const Category& category : dataset.classes) {
    categories.push_back(fmt::format(R"({{"id": {}, "name": {}}})", id_json(category.id),
                                     string_json(category.name)));
  }
  std::vector<std::string> images;
  for (const ImageRecord& image : dataset.images) {
    images.push_back(fmt::format(R"({{"id": {}, "file_name": {}, "height": {}, "width": {}}})",
                                 id_json(image.id), string_json(image.name), image.height,
                                 image.width));
  }
  std::vector<std::string> annotations;
  for (const Object& object : dataset.objects) {
    const Box& box = object.box;
    annotations.push_back(fmt::format(
        R"({{"id": {}, "image_id": {}, "category_id": {}, "bbox": [{}, {}, {}, {}], "area": {}, )"
        R"("iscrowd": {:d}, "segmentation": {}}})",
        annotations.size() + 1, id_json(dataset.images[object.image].id),
        id_json(dataset.classes[object.category].id), box.x, box.y, box.width, box.height,
        object.area, object.crowd, outline_json(object.outline, dataset.outlines)));
  }
  std::string text = fmt::format(
      "{{\"categories\": [\n{}\n],\n\"images\": [\n{}\n],\n\"annotations\": [\n{}\n],\n"
      "\"info\": {{\"description\": \"",
      fmt::join(categories, ",\n"), fmt::join(images, ",\n"), fmt::join(annotations, ",\n"));
  write_file(file, sealed(std::move(text), kind, "\"}}\n"));
}

}  // namespace maskwright
