// LabelMe saves one JSON file for each image. X-AnyLabeling and AnyLabeling use its format too.
#include <openssl/evp.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include <maskwright/core/io/files.h>
#include <maskwright/core/log.h>
#include <maskwright/data/formats/readers.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/json/values.h>
#include <maskwright/data/labels/class_list.h>
#include <maskwright/data/labels/folder.h>
#include <maskwright/data/labels/json.h>
#include <maskwright/data/masks/runs.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

/// Empty if the text is no Base64.
std::string from_base64(std::string text) {
  std::erase_if(text, [](char c) { return c == '\n' || c == '\r'; });
  std::string bytes(text.size(), '\0');
  const int length =
      EVP_DecodeBlock(reinterpret_cast<uint8_t*>(bytes.data()),
                      reinterpret_cast<const uint8_t*>(text.data()), static_cast<int>(text.size()));
  const int padding = text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0;
  bytes.resize(std::max(length - padding, 0));
  return bytes;
}

/// Images are read from files, so one that lies only in its label file is copied to the cache.
std::string unpack_image(const std::string& bytes, const std::string& extension) {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  const fs::path folder = cache != nullptr && *cache != '\0' ? fs::path(cache)
                          : home != nullptr                  ? fs::path(home) / ".cache"
                                                             : fs::temp_directory_path();
  const fs::path file =
      folder / "maskwright/labelme" /
      fmt::format("{:016x}-{}{}", std::hash<std::string>()(bytes), bytes.size(), extension);
  if (!is_file(file) || read_file(file) != bytes) write_file(file, bytes);
  return file;
}

Rle mask_of(Json shape, cv::Point2d corner, const std::string& file, const Drawing& drawing) {
  const std::string bytes = from_base64(text_in(member(shape, "mask")));
  if (bytes.empty()) drawing.fail("is a mask, but holds no picture of it");
  const cv::Size size = drawing.size();
  const cv::Mat patch = decode_image(bytes, file + ": the picture of a mask", {.channels = 1});
  const cv::Point origin(cv::Point2d(std::clamp<double>(corner.x, -patch.cols, size.width),
                                     std::clamp<double>(corner.y, -patch.rows, size.height)));
  const cv::Rect inside = cv::Rect(origin, patch.size()) & cv::Rect({}, size);
  return bitmap_to_rle(inside.empty() ? cv::Mat() : patch(inside - origin), inside.tl(), size);
}

void draw_shape(Json shape, const std::string& file, Drawing& drawing, Faults& faults) {
  const auto flag = [&](const char* name) {
    const MaybeJson value = member(member(shape, "flags"), name);
    return value && json_flag(*value) == true;
  };
  const ShapeLabel label{text_in(member(shape, "label")), text_in(member(shape, "group_id")),
                         flag("iscrowd")};
  if (is_no_class(label.name)) {
    return faults.warn("shapes that mark no object", "{}: a shape labelled {} is left out", file,
                       label.name);
  }
  const std::string type = text_in(member(shape, "shape_type"));
  const Points points = points_in(shape, drawing);
  if (type.empty() || type == "polygon" || type == "oriented_rectangle" || type == "rotation" ||
      type == "quadrilateral") {
    drawing.polygon(label, points);
  } else if (type == "line" || type == "linestrip") {
    drawing.line(label, points);
  } else if (type == "point" || type == "points") {
    drawing.skip("point");
  } else if (type != "rectangle" && type != "circle" && type != "mask") {
    drawing.fail(fmt::format("has the unknown shape_type \"{}\"", type));
  } else if (points.size() < 2) {
    drawing.polygon(label, points);  // A stray click, which it drops.
  } else if (type == "circle") {
    const double radius = cv::norm(points[1] - points[0]);
    drawing.polygon(label, ellipse_points(points[0], {radius, radius}));
  } else if (type == "mask") {
    drawing.mask(label, mask_of(shape, points[0], file, drawing));
  } else if (flag("box_only")) {
    drawing.box(label, box_around(points));
  } else {
    drawing.polygon(label, corners_of(box_around(points)));
  }
}

class LabelMeReader {
 public:
  LabelMeReader(const LabelPart& part, Faults& faults)
      : root_(is_folder(part.labels) ? part.labels / "" : part.labels.parent_path() / ""),
        images_((part.images.empty() ? folder_above(root_ + "a") : part.images) / ""),
        finder_({images_}, faults),
        faults_(faults) {}

  [[nodiscard]] const ImageFinder& finder() const { return finder_; }

  [[nodiscard]] std::optional<Sheet> read(const std::string& file) const {
    thread_local simdjson::dom::parser parser;
    const Json root = parse_json(read_label_file(file), file, parser);
    const MaybeJson shapes = member(root, "shapes");
    if (!shapes && !member(root, "imagePath")) {
      faults_.warn("other JSON files", "{}: is no LabelMe file and is left out", file);
      return std::nullopt;
    }
    if (!shapes || !shapes->is_array()) refuse("{}: has no list of shapes", file);
    std::string named = text_in(member(root, "imagePath"));
    std::ranges::replace(named, '\\', '/');
    const std::string stem(without_extension(std::string_view(file).substr(root_.size())));
    std::string image = find_image(file, stem, named);
    std::string pixels;
    if (image.empty()) {
      const std::string extension = is_image_name(named) ? extension_of(named) : ".png";
      const std::string bytes = from_base64(text_in(member(root, "imageData")));
      if (!bytes.empty()) pixels = unpack_image(bytes, extension);
      image = images_ + (bytes.empty() && !named.empty() ? beside(stem, named) : stem + extension);
    }
    cv::Size2d size(number_or_zero(root, "imageWidth"), number_or_zero(root, "imageHeight"));
    if (size.empty() && !pixels.empty()) size = probe_image(read_file(pixels), file).upright();

    Drawing drawing(file, image, size, faults_);
    size_t number = 0;
    for (const Json shape : items_in(shapes)) {
      drawing.at("shape", ++number);
      draw_shape(shape, file, drawing, faults_);
    }
    Sheet sheet = drawing.finish();
    sheet.pixels = pixels;
    return sheet;
  }

 private:
  static std::string beside(std::string_view stem, std::string_view named) {
    return std::string(stem.substr(0, stem.rfind('/') + 1)).append(file_name_of(named));
  }

  /// People rename an image and its file together, which leaves imagePath naming another or none.
  [[nodiscard]] std::string find_image(const std::string& file, const std::string& stem,
                                       const std::string& named) const {
    for (const std::string& tried :
         {images_ + stem + named.substr(without_extension(named).size()),
          (fs::path(file).parent_path() / named).lexically_normal().native(),
          images_ + beside(stem, named)}) {
      if (is_image_name(tried) && is_file(tried)) return tried;
    }
    const std::string found = finder_.search_stem(stem);
    return found.empty() && !named.empty() ? finder_.search(named) : found;
  }

  std::string root_;
  std::string images_;
  ImageFinder finder_;
  Faults& faults_;
};

}  // namespace

Sheets read_labelme(const LabelPart& part, Faults& faults) {
  const bool many = is_folder(part.labels);
  const auto is_json = [](std::string_view name) { return extension_of(name) == ".json"; };
  const std::vector<std::string> files =
      many ? files_below(part.labels, is_json) : std::vector{part.labels.native()};
  const LabelMeReader reader(part, faults);
  std::vector<Sheet> sheets = read_sheets(
      files.size(), [&](size_t i) { return reader.read(files[i]); }, faults);
  if (many) warn_of_unlabelled(reader.finder().files(), sheets, faults);
  return {listed_classes(many ? part.labels : folder_above(part.labels), sheets),
          std::move(sheets)};
}

}  // namespace maskwright
