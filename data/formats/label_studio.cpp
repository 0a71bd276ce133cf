// Label Studio's exports JSON and JSON-MIN: a list of tasks, with shapes in percent of the image.
#include <algorithm>
#include <array>

#include <maskwright/core/log.h>
#include <maskwright/data/formats/readers.h>
#include <maskwright/data/json/values.h>
#include <maskwright/data/labels/folder.h>
#include <maskwright/data/labels/json.h>

namespace maskwright {
namespace {

struct Region {
  MaybeJson value;  // The shape.
  cv::Size2d size;
  std::string name;
};

class BitReader {
 public:
  BitReader(const MaybeJson& value, const Drawing& drawing) : drawing_(drawing) {
    for (const double byte : numbers_in(value, "rle", drawing)) {
      if (byte < 0 || byte > 255)
        drawing.fail(fmt::format("has {} in its rle, which is no byte", byte));
      bytes_.push_back(static_cast<uint8_t>(byte));
    }
  }

  /// The highest bit comes first.
  int64_t read(int64_t bits) {
    if (at_ + bits > 8 * bytes_.size()) drawing_.fail("has an rle that is cut off");
    int64_t value = 0;
    for (; bits-- > 0; ++at_) value = 2 * value + ((bytes_[at_ / 8] >> (7 - at_ % 8)) & 1);
    return value;
  }

 private:
  const Drawing& drawing_;
  std::vector<uint8_t> bytes_;
  size_t at_ = 0;
};

/// A brush stroke is an RGBA picture, row by row, in the packing of @thi.ng/rle-pack: stretches of
/// one repeated value or of several values. Its alpha is the mask.
Rle brush_mask(const MaybeJson& value, const Drawing& drawing) {
  const cv::Size size = drawing.size();
  BitReader bits(value, drawing);
  const int64_t total = bits.read(32);
  if (total != int64_t{4} * size.area()) {
    drawing.fail(fmt::format("has an rle of {} pixels, but the image is {}x{}", total / 4,
                             size.width, size.height));
  }
  const int64_t value_bits = bits.read(5) + 1;
  std::array<int64_t, 4> length_bits{};
  for (int64_t& count : length_bits) count = bits.read(4) + 1;
  RowRuns runs({{}, size}, size);
  for (int64_t at = 0; at < total;) {
    const bool repeated = bits.read(1) != 0;
    const int64_t end = std::min(total, at + 1 + bits.read(length_bits[bits.read(2)]));
    while (at < end) {
      const int64_t next = repeated ? end : at + 1;
      if (bits.read(value_bits) != 0) runs.add(at / 4, next / 4);
      at = next;
    }
  }
  return runs.finish();
}

void draw_region(const Region& region, Drawing& drawing) {
  const MaybeJson& value = region.value;
  const ShapeLabel label{region.name.empty() ? kNamelessClass : region.name};
  const cv::Size size = drawing.size();
  if (!region.size.empty() && cv::Size2d(size) != region.size) {
    drawing.fail("was drawn at another size of the image than the one before it");
  }
  const auto pixels = [&](cv::Point2d percent) {
    return cv::Point2d(pixel_at(percent.x / 100, size.width),
                       pixel_at(percent.y / 100, size.height));
  };
  const auto pair = [&](const char* x, const char* y) {
    return pixels({number_in(value, x, drawing), number_in(value, y, drawing)});
  };
  const double degrees = number_or_zero(value, "rotation");
  if (member(value, "rle")) {
    drawing.mask(label, brush_mask(value, drawing));
  } else if (member(value, "points")) {
    Points points = points_in(value, drawing);
    std::ranges::transform(points, points.begin(), pixels);
    drawing.polygon(label, points);
  } else if (member(value, "radiusX")) {
    // x and y are the centre, whatever the tool's manual says.
    drawing.polygon(label, ellipse_points(pair("x", "y"), pair("radiusX", "radiusY"), degrees));
  } else if (member(value, "height")) {
    const cv::Point2d corner = pair("x", "y");
    const cv::Point2d sides = pair("width", "height");
    drawing.polygon(label,
                    turned(corners_of({corner.x, corner.y, sides.x, sides.y}), corner, degrees));
  } else if (member(value, "x")) {
    drawing.skip("key point");
  } else {
    drawing.fail("is a bitmask or a vector; draw with polygons, brushes, rectangles or ellipses");
  }
}

bool is_shape(const MaybeJson& value) {
  constexpr std::array kKeys{"points", "rle", "x", "imageDataURL", "vertices"};
  return std::ranges::any_of(kKeys,
                             [&](const char* key) { return member(value, key).has_value(); });
}

/// The first entry of the list whose key ends as given.
std::string first_of(const MaybeJson& value, std::string_view ending) {
  for (const auto& [key, list] : members_in(value)) {
    const std::vector<Json> names = key.ends_with(ending) ? items_in(list) : std::vector<Json>();
    if (!names.empty()) return text_in(names.front());
  }
  return {};
}

cv::Size2d size_in(Json result) {
  return {number_or_zero(result, "original_width"), number_or_zero(result, "original_height")};
}

/// Results that share an id are one region: its shape, its label, and choices made about it.
std::vector<Region> regions_of(Json annotation) {
  std::vector<Region> regions;
  std::map<std::string, size_t> by_id;
  for (const Json result : items_in(member(annotation, "result"))) {
    const MaybeJson value = member(result, "value");
    const std::string id = text_in(member(result, "id"));
    const size_t index =
        id.empty() ? regions.size() : by_id.try_emplace(id, regions.size()).first->second;
    Region& region = index < regions.size() ? regions[index] : regions.emplace_back();
    if (!region.value && is_shape(value)) region = {value, size_in(result), region.name};
    if (std::string name = first_of(value, "labels"); !name.empty()) region.name = name;
    if (region.name.empty()) region.name = first_of(value, "choices");
  }
  std::erase_if(regions, [](const Region& region) { return !region.value; });
  return regions;
}

/// JSON-MIN has a list of shapes for each tool.
std::vector<Region> regions_of_short_task(Json task) {
  std::vector<Region> regions;
  for (const Json field : items_in(task)) {
    for (const Json value : items_in(field)) {
      if (is_shape(value)) regions.push_back({value, size_in(value), first_of(value, "labels")});
    }
  }
  return regions;
}

std::string image_of(Json task) {
  const Json data = member(task, "data").value_or(task);
  std::string name = text_in(member(data, "image"));
  for (const Json value : items_in(data)) {
    const std::string text = text_in(value);
    if (name.empty() && (is_image_name(text) || is_image_name(text.substr(0, text.find('?'))))) {
      name = text;
    }
  }
  std::ranges::replace(name, '\\', '/');
  return name.find("/upload/") != name.npos ? std::string(file_name_of(name)) : name;
}

/// The one marked as ground truth, or else the last.
MaybeJson choose_annotation(std::vector<Json> annotations, const std::string& task,
                            Faults& faults) {
  const auto flagged = [](const char* key) {
    return [key](Json one) { return member(one, key) && json_flag(*member(one, key)) == true; };
  };
  std::erase_if(annotations, flagged("was_cancelled"));
  if (annotations.empty()) {
    faults.warn("images without labels", "{} was skipped or never labelled, and is left out", task);
    return std::nullopt;
  }
  const auto truth = std::ranges::find_if(annotations, flagged("ground_truth"));
  if (truth != annotations.end()) return *truth;
  if (annotations.size() > 1) {
    faults.warn("tasks with several annotations",
                "{} has {} annotations, and none is marked as ground truth; the last is used", task,
                annotations.size());
  }
  return annotations.back();
}

}  // namespace

Sheets read_label_studio(const LabelPart& part, Faults& faults) {
  const std::string file = part.labels;
  simdjson::dom::parser parser;
  const std::vector<Json> tasks = items_in(parse_json(read_label_file(file), file, parser));
  const ImageFinder finder(part.image_folders(), faults);
  const auto read = [&](size_t i) -> std::optional<Sheet> {
    const Json task = tasks[i];
    const std::string image = image_of(task);
    if (image.empty()) refuse("{}: task {} of the list names no image in its data", file, i + 1);
    std::vector<Region> regions;
    if (member(task, "data")) {
      const MaybeJson list =
          member(task, member(task, "completions") ? "completions" : "annotations");
      const MaybeJson annotation =
          choose_annotation(items_in(list), fmt::format("{}: the task of {}", file, image), faults);
      if (!annotation) return std::nullopt;
      regions = regions_of(*annotation);
    } else {
      regions = regions_of_short_task(task);
    }
    Drawing drawing(file, finder.find(image), regions.empty() ? cv::Size2d() : regions[0].size,
                    faults);
    for (size_t k = 0; k < regions.size(); ++k) {
      drawing.at("region", k + 1);
      draw_region(regions[k], drawing);
    }
    return drawing.finish();
  };
  return {{}, read_sheets(tasks.size(), read, faults)};
}

}  // namespace maskwright
