#include <data/shards/example.pb.h>
#include <fmt/ranges.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>

#include <maskwright/core/io/json_writer.h>
#include <maskwright/core/limits.h>
#include <maskwright/data/ids.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/image/pixels.h>
#include <maskwright/data/image/tiff.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/data/outline.h>
#include <maskwright/data/reading.h>
#include <maskwright/data/shards/example.h>
#include <maskwright/data/shards/mask_png.h>

namespace maskwright {
namespace {

std::string sha256(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

void write_outline(JsonWriter& json, const Outline& outline, const OutlinePool& pool) {
  if (outline.kind == MaskKind::kNone) {
    json.value(nullptr);
  } else if (outline.kind == MaskKind::kPolygons) {
    json.value(polygons_of(outline, pool));
  } else {
    json.object().member("counts", compress_runs(words_of(outline, pool)));
    json.member("size", std::array{outline.height, outline.width}).end();
  }
}

std::string exact_json(const Dataset& dataset, const ImageRecord& image,
                       std::optional<size_t> shard_records) {
  std::string text;
  JsonWriter json(text, kCompactJson);
  json.object().key("annotations").list();
  for (const Object& object : dataset.objects_of(image)) {
    const Box& box = object.box;
    json.object()
        .member("area", object.area)
        .member("bbox", std::array{box.x, box.y, box.width, box.height});
    json.member("category_id", dataset.classes[object.category].id).key("segmentation");
    write_outline(json, object.outline, dataset.outlines);
    json.end();
  }
  json.end();
  if (shard_records) {
    json.key("categories").list();
    for (const Category& category : dataset.classes) {
      json.object().member("id", category.id).member("name", category.name).end();
    }
    json.end();
  }
  json.member("id", image.id);
  if (shard_records) json.member("shard_records", *shard_records);
  json.member("version", kExactVersion).end();
  return text;
}

/// A page of a stack becomes a file of its own.
std::string encoded_image(const ImageRecord& image) {
  if (image.page == 0) return read_bytes(image.bytes);
  const StoredImage page = read_stored(image);
  return encode_tiff(to_measurements(page), page.alpha);
}

float share(double position, int side) {
  return static_cast<float>(std::clamp(position / side, 0.0, 1.0));
}

}  // namespace

std::string encode_example(const Dataset& dataset, const ImageRecord& image,
                           std::optional<size_t> shard_records) {
  tf::Example example;
  const auto add = [&](std::string_view key) {
    tf::FeatureEntry* entry = example.mutable_features()->add_feature();
    entry->set_key(std::string(key));
    return entry->mutable_value();
  };
  const auto bytes = [&](std::string_view key) { return add(key)->mutable_bytes_list(); };
  const auto floats = [&](std::string_view key) { return add(key)->mutable_float_list(); };
  const auto integers = [&](std::string_view key) { return add(key)->mutable_int64_list(); };

  std::string encoded = encoded_image(image);
  bytes("image/key/sha256")->add_value(sha256(encoded));
  bytes("image/format")->add_value(is_png(encoded) ? "png" : is_tiff(encoded) ? "tiff" : "jpeg");
  bytes("image/encoded")->add_value(std::move(encoded));
  bytes("image/source_id")->add_value(image.id.text);
  bytes("image/filename")->add_value(image.name);
  integers("image/height")->add_value(image.height);
  integers("image/width")->add_value(image.width);

  auto* xmin = floats("image/object/bbox/xmin");
  auto* xmax = floats("image/object/bbox/xmax");
  auto* ymin = floats("image/object/bbox/ymin");
  auto* ymax = floats("image/object/bbox/ymax");
  auto* areas = floats("image/object/area");
  auto* labels = integers("image/object/class/label");
  auto* crowds = integers("image/object/is_crowd");
  auto* texts = bytes("image/object/class/text");
  auto* masks = bytes("image/object/mask");
  const bool numbered = std::all_of(dataset.classes.begin(), dataset.classes.end(),
                                    [](const Category& c) { return id_number(c.id).has_value(); });
  for (const Object& object : dataset.objects_of(image)) {
    const Category& category = dataset.classes[object.category];
    xmin->add_value(share(object.box.x, image.width));
    xmax->add_value(share(object.box.x + object.box.width, image.width));
    ymin->add_value(share(object.box.y, image.height));
    ymax->add_value(share(object.box.y + object.box.height, image.height));
    areas->add_value(static_cast<float>(object.area));
    labels->add_value(numbered ? *id_number(category.id) : object.category + 1);
    crowds->add_value(object.crowd);
    texts->add_value(category.name);
    masks->add_value(mask_png(dataset.rle_of(object)));
  }
  bytes(kExactKey)->add_value(exact_json(dataset, image, shard_records));

  if (example.ByteSizeLong() > kMaxRecordBytes) {
    refuse(
        "{}: image {} and its masks take {} bytes, and a record's limit is {}; cut it into tiles",
        dataset.name, image.name, example.ByteSizeLong(), kMaxRecordBytes);
  }
  return example.SerializeAsString();
}

}  // namespace maskwright
