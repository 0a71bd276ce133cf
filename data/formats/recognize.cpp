#include <pugixml.hpp>

#include <algorithm>
#include <array>

#include <maskwright/core/io/mapped_file.h>
#include <maskwright/core/spec/value.h>
#include <maskwright/data/formats/recognize.h>
#include <maskwright/data/json/values.h>
#include <maskwright/data/labels/folder.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

constexpr size_t kHead = size_t{64} << 10;

bool has(std::string_view text, std::string_view word) { return text.find(word) != text.npos; }

std::optional<Format> format_of_list(std::string_view text) {
  const std::string_view head = text.substr(0, kHead);
  if (has(head, "\"regions\"") && has(head, "\"filename\"")) return Format::kVia;
  if (has(head, "\"original_width\"") || has(head, "\"completions\"") ||
      (has(head, "\"annotations\"") && (has(head, "\"result\"") || has(head, "\"data\"")))) {
    return Format::kLabelStudio;
  }
  return std::nullopt;
}

std::optional<Format> format_of_object(const fs::path& file, std::string_view text) {
  JsonFile json(file);
  while (const std::optional<std::string> key = json.next_key()) {
    if ((key == "images" || key == "annotations") && json.peek() == '[') return Format::kCoco;
    if (key == "shapes" || key == "imagePath") return Format::kLabelMe;
    if (key->starts_with("_via_")) return Format::kVia;
    // An export of VIA's has a key for each image, so it need not be read to its end.
    if (has(*key, ".") && has(text, "\"regions\"")) return Format::kVia;
    json.skip_value();
  }
  if (has(text, "\"fid_list\"") || (has(text, "\"regions\"") && has(text, "\"filename\""))) {
    return Format::kVia;
  }
  return std::nullopt;
}

std::optional<Format> format_of_xml(std::string_view head) {
  pugi::xml_document start;  // It keeps what it has read when the text breaks off.
  start.load_buffer(head.data(), head.size());
  const std::string_view root = start.document_element().name();
  if (root == "annotations") return Format::kCvat;
  if (root == "annotation") return Format::kVoc;
  return std::nullopt;
}

bool is_yolo_yaml(std::string_view text) {
  return std::ranges::any_of(split_at(text, "\r\n"),
                             [](std::string_view line) {
                               const std::string_view key =
                                   line.substr(0, line.find_first_of(" :"));
                               return key == "names" || key == "nc";
                             }) ||
         (text.starts_with('{') && has(text, "names"));
}

bool is_yolo_row(std::string_view text) {
  const std::vector<std::string_view> words =
      split_at(text.substr(0, text.find_first_of("\r\n")), " \t,");
  return words.size() >= 5 && std::all_of(words.begin(), words.begin() + 5,
                                          [](auto word) { return parse_number(word).has_value(); });
}

}  // namespace

std::optional<Format> format_of_file(const fs::path& file) {
  const MappedFile mapped(file, MappedFile::Access::kSparse);
  const std::string_view text = trimmed(spec_detail::without_bom(mapped.bytes()));
  const std::string_view head = text.substr(0, kHead);
  const std::string extension = extension_of(file.native());
  if ((extension == ".yaml" || extension == ".yml") && is_yolo_yaml(head)) return Format::kYolo;
  if (text.starts_with('{')) return format_of_object(file, text);
  if (text.starts_with('[')) return format_of_list(text);
  if (text.starts_with('<') || extension == ".xml") return format_of_xml(head);
  if (has(head.substr(0, 1024), "region_shape_attributes")) return Format::kVia;
  if (extension != ".txt") return std::nullopt;
  if (own_name(folder_above(folder_above(file))) == "imagesets") return Format::kVoc;
  return is_yolo_row(head) ? std::optional(Format::kYolo) : std::nullopt;
}

bool goes_to_coco(const fs::path& path) {
  if (!is_file(path)) return !is_folder(path);
  const std::optional<Format> format = format_of_file(path);
  return format ? format == Format::kCoco : extension_of(path.native()) == ".json";
}

std::string_view name_of(Format format) {
  constexpr std::array kNames{"COCO", "YOLO",         "LabelMe",    "VIA",
                              "CVAT", "Label Studio", "Pascal VOC", "masks"};
  return kNames.at(static_cast<size_t>(format));
}

}  // namespace maskwright
