#include <algorithm>
#include <array>
#include <cmath>

#include <maskwright/core/limits.h>
#include <maskwright/data/formats/coco_records.h>
#include <maskwright/data/json/document.h>
#include <maskwright/data/json/values.h>
#include <maskwright/data/labels/geometry.h>
#include <maskwright/data/reading.h>

namespace maskwright {
namespace {

using Field = std::optional<Json>;

/// The values of `keys`, in one pass over the record. Null counts as absent.
template <size_t N>
std::array<Field, N> find_fields(Json record, const std::array<std::string_view, N>& keys) {
  std::array<Field, N> fields;
  simdjson::dom::object object;
  if (record.get(object)) return fields;
  for (const auto [key, value] : object) {
    const auto found = std::ranges::find(keys, key);
    if (found != keys.end() && !value.is_null()) fields[found - keys.begin()] = value;
  }
  return fields;
}

std::optional<Id> id_of(const Field& field) { return field ? json_id(*field) : std::nullopt; }

std::string shown(const Field& field) { return field ? json_excerpt(*field) : "null or absent"; }

std::string text_of(Json value) {
  std::string_view text;
  return value.get(text) ? json_excerpt(value) : std::string(text);
}

/// 0 where the file does not know; empty if it is no size.
std::optional<int> side_of(const Field& field) {
  const std::optional<double> side = field ? json_number(*field) : 0;
  if (!side || *side != std::floor(*side) || *side > kMaxCoordinate) return std::nullopt;
  return static_cast<int>(std::max(*side, 0.0));
}

bool within_limits(const Box& box) {
  return std::max({std::abs(box.x), std::abs(box.y), box.width, box.height}) <= kMaxCoordinate;
}

}  // namespace

std::string AnnotationLinks::name() const {
  return id ? "annotation " + id->text : fmt::format("entry {} of annotations", index + 1);
}

void CocoRecordReader::read_image(std::vector<ImageRecord>& images, Json record,
                                  size_t index) const {
  const auto [id, name, height, width] =
      find_fields<4>(record, {"id", "file_name", "height", "width"});
  const std::optional<Id> image_id = id_of(id);
  if (!image_id) {
    return faults.error("images without an id",
                        "{}: entry {} of images needs a whole number or a string as its id: {}",
                        file, index + 1, json_excerpt(record));
  }
  ImageRecord& image = images.emplace_back();
  image.id = *image_id;
  if (name) image.name = text_of(*name);
  std::ranges::replace(image.name, '\\', '/');

  const std::optional<int> rows = side_of(height);
  const std::optional<int> columns = side_of(width);
  if (!rows || !columns || int64_t{*rows} * *columns > kMaxImagePixels) {
    return faults.error(
        "images with an impossible size",
        "{}: image {} has width {} and height {}; they must be whole numbers, within "
        "the limits of {:.0f} a side and {} pixels",
        file, image.id.text, shown(width), shown(height), kMaxCoordinate, kMaxImagePixels);
  }
  if (*rows > 0 && *columns > 0) {
    image.height = *rows;
    image.width = *columns;
  }
}

void CocoRecordReader::read_category(Classes& classes, Json record, size_t index) const {
  const auto [id, name] = find_fields<2>(record, {"id", "name"});
  const std::optional<Id> category_id = id_of(id);
  if (!category_id) {
    return faults.error("categories without an id",
                        "{}: entry {} of categories needs a whole number or a string as its id: {}",
                        file, index + 1, json_excerpt(record));
  }
  classes.push_back({*category_id, name ? text_of(*name) : category_id->text});
}

void CocoRecordReader::read_annotation(AnnotationPiece& piece, Json record, size_t index) const {
  const auto [id, image, category, box, area, crowd, segmentation] = find_fields<7>(
      record, {"id", "image_id", "category_id", "bbox", "area", "iscrowd", "segmentation"});
  AnnotationLinks links{.id = id_of(id), .index = index};
  const auto reject = [&](std::string_view cause, const std::string& problem) {
    faults.error(cause, "{}: {} {}", file, links.name(), problem);
  };

  std::optional<Id> image_id = id_of(image);
  std::optional<Id> category_id = id_of(category);
  if (!image_id) {
    return reject("annotations without an image",
                  "names no image: its image_id is " + shown(image));
  }
  if (!category_id) {
    return reject("annotations without a category",
                  "names no category: its category_id is " + shown(category));
  }
  links.image = std::move(*image_id);
  links.category = std::move(*category_id);

  Object object{.box = {.width = kUnknown}, .area = kUnknown};
  if (box) {
    const std::optional<Box> given = json_box(*box);
    if (!given || !within_limits(*given)) {
      return reject(
          "malformed boxes",
          fmt::format("has the bbox {}; it must be four numbers within {:.0f} of 0: x, y, "
                      "width and height",
                      shown(box), kMaxCoordinate));
    }
    object.box = {given->x, given->y, std::max(given->width, 0.0), std::max(given->height, 0.0)};
  }
  if (area) {
    const std::optional<double> given = json_number(*area);
    if (!given)
      return reject("malformed areas", "has an area that is not a number: " + shown(area));
    if (*given >= 0) object.area = *given;
  }
  if (crowd) {
    const std::optional<bool> given = json_flag(*crowd);
    if (!given)
      return reject("malformed crowd flags", "has an iscrowd other than 0 or 1: " + shown(crowd));
    object.crowd = *given;
  }
  for (size_t i = 0; i < attributes.size(); ++i) {
    Field given = member(record, attributes[i]);
    if (!given) given = member(member(record, "attributes"), attributes[i]);
    if (!given || given->is_null()) continue;
    const std::optional<double> number =
        given->is_bool() ? static_cast<double>(json_flag(*given).value_or(false))
                         : json_number(*given);
    if (!number || !std::isfinite(static_cast<float>(*number))) {
      return reject("malformed attributes",
                    fmt::format("has the {} {}, but data.attributes names numbers", attributes[i],
                                shown(given)));
    }
    object.attributes.at(i) = static_cast<float>(*number);
  }

  const Segmentation mask =
      segmentation ? json_segmentation(*segmentation, piece.outlines) : Segmentation();
  if (!mask.problem.empty()) return reject("malformed masks", mask.problem);
  if (mask.dropped_parts > 0) {
    faults.warn("polygons of under 3 points",
                "{}: {} has a polygon of under 3 points, which is dropped", file, links.name());
  }
  object.outline = mask.outline;
  if (mask.outline.kind == MaskKind::kNone) {
    if (!box && mask.dropped_parts > 0) return;
    if (!box) return reject("annotations without a shape", "has neither a bbox nor a segmentation");
    // CVAT gives a turned rectangle's box before the turn, and the angle beside it.
    const Field angle = member(member(record, "attributes"), "rotation");
    if (const double degrees = angle ? json_number(*angle).value_or(0) : 0; degrees != 0) {
      if (object.area < 0) object.area = object.box.width * object.box.height;
      object.box = box_around(turned(corners_of(object.box), centre_of(object.box), degrees));
    }
  }
  piece.objects.push_back(object);
  piece.links.push_back(std::move(links));
}

}  // namespace maskwright
