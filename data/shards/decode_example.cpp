#include <data/shards/example.pb.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include <maskwright/core/limits.h>
#include <maskwright/data/ids.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/json/values.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/data/outline.h>
#include <maskwright/data/reading.h>
#include <maskwright/data/shards/example.h>

namespace maskwright {
namespace {

// A box may overhang its image, but one that reaches this many sides away was given in pixels.
constexpr float kFarthestEdge = 2;

/// An example's lists. One that is absent is empty.
class FeatureLists {
 public:
  FeatureLists(std::string_view payload, std::string name) : name_(std::move(name)) {
    if (!example_.ParseFromArray(payload.data(), static_cast<int>(payload.size()))) {
      refuse("{} is not a tf.Example", name_);
    }
  }

  [[nodiscard]] const std::string& name() const { return name_; }

  [[nodiscard]] const auto& bytes(std::string_view key) const {
    return find(key, tf::Feature::kBytesList, "bytes").bytes_list().value();
  }
  [[nodiscard]] const auto& floats(std::string_view key) const {
    return find(key, tf::Feature::kFloatList, "floats").float_list().value();
  }
  [[nodiscard]] const auto& integers(std::string_view key) const {
    return find(key, tf::Feature::kInt64List, "int64").int64_list().value();
  }

  /// A key's one value. Some converters write names and ids as numbers.
  [[nodiscard]] std::string text(std::string_view key) const {
    const tf::Feature& feature = find(key);
    if (feature.int64_list().value_size() > 0) return std::to_string(feature.int64_list().value(0));
    return feature.bytes_list().value_size() > 0 ? utf8(feature.bytes_list().value(0), key) : "";
  }

  [[nodiscard]] std::string utf8(const std::string& text, std::string_view key) const {
    if (!simdjson::validate_utf8(text)) refuse("{}: {} is not UTF-8 text", name_, key);
    return text;
  }

 private:
  [[nodiscard]] const tf::Feature& find(std::string_view key) const {
    for (const tf::FeatureEntry& entry : example_.features().feature()) {
      if (entry.key() == key) return entry.value();
    }
    return tf::Feature::default_instance();
  }

  [[nodiscard]] const tf::Feature& find(std::string_view key, tf::Feature::KindCase kind,
                                        std::string_view kind_name) const {
    const tf::Feature& feature = find(key);
    if (feature.kind_case() != kind && feature.kind_case() != tf::Feature::KIND_NOT_SET) {
      refuse("{}: {} must be a list of {}", name_, key, kind_name);
    }
    return feature;
  }

  std::string name_;
  tf::Example example_;
};

ImageRecord read_image_record(const FeatureLists& lists, std::string_view payload,
                              const RecordPlace& place) {
  const auto& encoded = lists.bytes("image/encoded");
  if (encoded.empty() || encoded[0].empty()) refuse("{} has no image/encoded", lists.name());
  // protobuf copies what it parses, so look for where the copy came from.
  const std::string& bytes = encoded[0];
  const auto* start =
      static_cast<const char*>(memmem(payload.data(), payload.size(), bytes.data(), bytes.size()));

  ImageRecord image;
  image.bytes = {std::string(place.file), place.payload_offset() + (start - payload.data()),
                 bytes.size()};
  image.id.text = lists.text("image/source_id");
  image.id.quoted = !id_number(image.id);
  image.name = lists.text("image/filename");
  std::replace(image.name.begin(), image.name.end(), '\\', '/');

  const auto& heights = lists.integers("image/height");
  const auto& widths = lists.integers("image/width");
  cv::Size size;
  if (heights.empty() || widths.empty() || heights[0] <= 0 || widths[0] <= 0) {
    size = probe_image(bytes, lists.name()).upright();
  } else if (heights[0] > kMaxImagePixels / widths[0]) {
    refuse("{}: the image is {}x{}, and the limit is {} pixels", lists.name(), widths[0],
           heights[0], kMaxImagePixels);
  } else {
    size = {static_cast<int>(widths[0]), static_cast<int>(heights[0])};
  }
  image.height = size.height;
  image.width = size.width;
  return image;
}

// The length that all lists of objects share. Any of them may be absent.
int count_objects(const FeatureLists& lists) {
  int count = 0;
  std::string_view first;
  const auto agree = [&](std::string_view key, int size) {
    if (size == 0) return;
    if (count == 0) std::tie(first, count) = std::pair(key, size);
    if (size != count)
      refuse("{}: {} has {} values, but {} has {}", lists.name(), key, size, first, count);
  };
  for (const auto* key :
       {"image/object/bbox/xmin", "image/object/bbox/ymin", "image/object/bbox/xmax",
        "image/object/bbox/ymax", "image/object/area"}) {
    agree(key, lists.floats(key).size());
  }
  for (const auto* key : {"image/object/class/label", "image/object/is_crowd"}) {
    agree(key, lists.integers(key).size());
  }
  for (const auto* key : {"image/object/class/text", "image/object/mask"}) {
    agree(key, lists.bytes(key).size());
  }
  if (count > kMaxObjectsPerImage) {
    refuse("{} has {} objects, and the limit is {}", lists.name(), count, kMaxObjectsPerImage);
  }
  return count;
}

Box read_box(const FeatureLists& lists, int object, cv::Size size) {
  constexpr std::array kKeys = {"image/object/bbox/xmin", "image/object/bbox/ymin",
                                "image/object/bbox/xmax", "image/object/bbox/ymax"};
  std::array<double, 4> edges{};
  for (size_t k = 0; k < kKeys.size(); ++k) {
    const auto& list = lists.floats(kKeys[k]);
    if (list.empty()) {
      if (!lists.bytes("image/object/mask").empty()) return {.width = kUnknown};
      refuse("{} has neither {} nor image/object/mask", lists.name(), kKeys[k]);
    }
    if (!(std::abs(list[object]) <= kFarthestEdge)) {
      refuse("{}: {} of object {} is {}; boxes are shares of the image, from 0 to 1", lists.name(),
             kKeys[k], object, list[object]);
    }
    edges[k] = double{list[object]} * (k % 2 == 0 ? size.width : size.height);
  }
  return {edges[0], edges[1], std::max(edges[2] - edges[0], 0.0),
          std::max(edges[3] - edges[1], 0.0)};
}

Category read_class(const FeatureLists& lists, int object) {
  const auto& labels = lists.integers("image/object/class/label");
  const auto& texts = lists.bytes("image/object/class/text");
  Category category;
  if (!labels.empty()) category.id.text = std::to_string(labels[object]);
  if (!texts.empty()) category.name = lists.utf8(texts[object], "image/object/class/text");
  if (category.id.text.empty() && category.name.empty()) {
    refuse("{}: object {} has neither image/object/class/label nor image/object/class/text",
           lists.name(), object);
  }
  return category;
}

Outline read_mask(const std::string& png, const std::string& name, DecodedExample& example) {
  if (png.empty()) return {};
  if (const cv::Size size = probe_image(png, name).stored; size != example.image.size()) {
    refuse("{} is {}x{}, but its image is {}x{}", name, size.width, size.height,
           example.image.width, example.image.height);
  }
  const Rle rle = bitmap_to_rle(decode_image(png, name, {.channels = 1, .upright = false}));
  return runs_area(rle.counts) > 0 ? append_outline(rle, example.outlines) : Outline{};
}

// Fills in from kExactKey. False if the record has none that we know and that fits its objects.
bool read_exact(const FeatureLists& lists, DecodedExample& example) {
  const auto& texts = lists.bytes(kExactKey);
  if (texts.empty()) return false;
  const auto need = [&](auto value) {
    if (!value) refuse("{}: {} is damaged; convert the data set again", lists.name(), kExactKey);
    return *value;
  };
  const auto field = [&](Json object, std::string_view key) {
    Json value;
    return need(object[key].get(value) ? std::nullopt : std::optional(value));
  };
  simdjson::dom::parser parser;
  Json exact;
  simdjson::dom::array annotations;
  if (parser.parse(texts[0]).get(exact) || json_number(field(exact, "version")) != kExactVersion ||
      exact["annotations"].get(annotations) || annotations.size() != example.objects.size()) {
    return false;
  }
  example.image.id = need(json_id(field(exact, "id")));
  size_t index = 0;
  for (const Json annotation : annotations) {
    Object& object = example.objects[index];
    example.classes[index++].id = need(json_id(field(annotation, "category_id")));
    object.box = need(json_box(field(annotation, "bbox")));
    object.area = need(json_number(field(annotation, "area")));
    const Segmentation mask =
        json_segmentation(field(annotation, "segmentation"), example.outlines);
    if (!mask.problem.empty()) refuse("{}: object {} {}", lists.name(), index - 1, mask.problem);
    object.outline = mask.outline;
  }
  if (uint64_t records = 0; !exact["shard_records"].get(records)) example.shard_records = records;
  if (simdjson::dom::array categories; !exact["categories"].get(categories)) {
    for (const Json category : categories) {
      example.classes.push_back(
          {need(json_id(field(category, "id"))), need(json_id(field(category, "name"))).text});
    }
  }
  return true;
}

}  // namespace

DecodedExample decode_example(std::string_view payload, const RecordPlace& place) {
  const FeatureLists lists(payload, place.name());
  DecodedExample example{.image = read_image_record(lists, payload, place)};
  const int count = count_objects(lists);
  const auto& areas = lists.floats("image/object/area");
  const auto& crowds = lists.integers("image/object/is_crowd");
  for (int i = 0; i < count; ++i) {
    example.classes.push_back(read_class(lists, i));
    const bool has_area = !areas.empty() && std::isfinite(areas[i]) && areas[i] > 0;
    example.objects.push_back({.box = read_box(lists, i, example.image.size()),
                               .area = has_area ? areas[i] : kUnknown,
                               .category = i,
                               .crowd = !crowds.empty() && crowds[i] != 0});
  }
  if (read_exact(lists, example)) return example;

  const auto& masks = lists.bytes("image/object/mask");
  for (int i = 0; i < masks.size(); ++i) {
    example.objects[i].outline =
        read_mask(masks[i], fmt::format("{}: mask {}", lists.name(), i), example);
  }
  return example;
}

}  // namespace maskwright
