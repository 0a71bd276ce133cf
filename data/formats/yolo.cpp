// Ultralytics' and Darknet's labels: a text file for each image, with a row for each object.
#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_set>

#include <maskwright/core/io/files.h>
#include <maskwright/core/limits.h>
#include <maskwright/core/log.h>
#include <maskwright/core/spec/value.h>
#include <maskwright/core/threads.h>
#include <maskwright/data/formats/readers.h>
#include <maskwright/data/ids.h>
#include <maskwright/data/json/values.h>
#include <maskwright/data/labels/class_list.h>
#include <maskwright/data/labels/folder.h>
#include <maskwright/data/names.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

using spec_detail::Value;

Value read_yaml(const fs::path& file) {
  return spec_detail::parse_yaml(read_label_file(file), file.string());
}

const Value& entry_of(const Value& map, std::string_view key) {
  static const Value absent;
  const auto found = std::ranges::find(map.items, key, &Value::key);
  return found == map.items.end() ? absent : *found;
}

struct ClassTable {
  fs::path file;  // Empty if none names the classes.
  std::map<int64_t, std::string> names;
  bool key_points = false;  // They follow each box.
};

std::string numbered_name(int64_t index) { return fmt::format("class_{}", index); }

ClassTable table_in_yaml(const fs::path& file) {
  const Value yaml = read_yaml(file);
  ClassTable table{.file = file, .key_points = !entry_of(yaml, "kpt_shape").items.empty()};
  const Value& names = entry_of(yaml, "names");
  for (const Value& name : names.items) {
    const std::optional<int64_t> index =
        names.kind == Value::Kind::kMap ? id_number({name.key}) : std::ssize(table.names);
    if (!index || *index < 0 || *index >= kMaxLabelClasses || trimmed(name.text).empty()) {
      refuse("{}:{}: names needs a name for each class, under a number from 0 to {}", file.string(),
             name.line, kMaxLabelClasses - 1);
    }
    table.names.emplace(*index, name.text);
  }
  if (!table.names.empty()) return table;
  const int64_t count = id_number({entry_of(yaml, "nc").text}).value_or(0);
  if (count <= 0 || count > kMaxLabelClasses) {
    refuse("{}: needs a list of names, or an nc from 1 to {}", file.string(), kMaxLabelClasses);
  }
  for (int64_t index = 0; index < count; ++index) table.names.emplace(index, numbered_name(index));
  return table;
}

ClassTable find_table(const fs::path& labels) {
  if (!is_folder(labels)) return table_in_yaml(labels);
  constexpr int kLevels = 2;
  fs::path folder = labels;
  for (int level = 0; level <= kLevels; ++level, folder = folder_above(folder)) {
    for (const char* name : {"data.yaml", "dataset.yaml", "data.yml"}) {
      if (is_file(folder / name) && format_of_file(folder / name) == Format::kYolo) {
        return table_in_yaml(folder / name);
      }
    }
    ClassTable table{find_class_list(folder, 0)};
    if (table.file.empty()) continue;
    for (const Category& category : read_class_list(table.file)) {
      table.names.emplace(table.names.size(), category.name);
    }
    return table;
  }
  return {};
}

fs::path label_folder_of(const fs::path& images) {
  return folder_above(yolo_label_file((images / "a.png").native()));
}

/// The paths in these files are often those of another machine, or start one folder too high, as
/// Roboflow's do. So ever shorter endings are tried beside the file.
fs::path resolve(const fs::path& folder, std::string root, std::string entry) {
  std::ranges::replace(root, '\\', '/');
  std::ranges::replace(entry, '\\', '/');
  const fs::path stated = (folder / root / entry).lexically_normal();
  std::vector<fs::path> tried{stated};
  if (entry.starts_with("../")) tried.insert(tried.begin(), folder / root / entry.substr(3));
  const std::string whole = (fs::path(root) / entry).lexically_normal();
  for (size_t at = whole.find('/'); at < whole.size() - 1; at = whole.find('/', at + 1)) {
    tried.push_back(folder / whole.substr(at + 1));
  }
  for (const bool by_labels : {false, true}) {
    for (const fs::path& path : tried) {
      const fs::path found = as_stored(path.lexically_normal());
      if (by_labels ? is_folder(label_folder_of(found)) : is_folder(found) || is_file(found))
        return found;
    }
  }
  return stated;
}

std::vector<std::string> list_images_of(const LabelPart& part, Faults& faults) {
  if (is_folder(part.images)) return files_below(part.images, is_image_name);
  if (!is_file(part.images)) return {};
  const fs::path list = fs::absolute(part.images).lexically_normal();
  const ImageFinder finder({list.parent_path(), fs::absolute(folder_above(part.labels))}, faults);
  std::vector<std::string> images;
  for (const fs::path& line : read_path_list(list)) {
    const std::string path = line.lexically_normal();
    images.push_back(finder.find(path));
  }
  return images;
}

void draw_row(std::string_view row, const ClassTable& table, Drawing& drawing) {
  std::vector<double> numbers;
  for (const std::string_view word : split_at(row, " \t")) {
    const std::optional<double> number = parse_number(word);
    if (!number) drawing.fail(fmt::format("has \"{}\" where a number belongs", word.substr(0, 40)));
    numbers.push_back(*number);
  }
  const double index = numbers.front();
  if (index < 0 || index >= kMaxLabelClasses || index != std::floor(index)) {
    drawing.fail(fmt::format("starts with {}, where a class's number from 0 to {} belongs", index,
                             kMaxLabelClasses - 1));
  }
  const auto name = table.names.find(static_cast<int64_t>(index));
  if (name == table.names.end() && !table.file.empty()) {
    drawing.fail(fmt::format("has class {}, but {} names {}, counted from 0", index,
                             table.file.string(), count_of(std::ssize(table.names), "class")));
  }
  const ShapeLabel label{table.file.empty() ? numbered_name(static_cast<int64_t>(index))
                                            : name->second};
  if (table.key_points && numbers.size() > 5) numbers.resize(5);
  if (numbers.size() % 2 == 0) {
    drawing.fail(
        fmt::format("has {} numbers after its class, which are neither a box nor pairs of x "
                    "and y; predictions must be saved without their confidence",
                    numbers.size() - 1));
  }
  const cv::Size size = drawing.size();
  Points points;
  for (size_t i = 1; i < numbers.size(); i += 2) {
    if (std::max(std::abs(numbers[i] - 0.5), std::abs(numbers[i + 1] - 0.5)) > 1.5) {
      drawing.fail(
          fmt::format("has {} {}, but YOLO's numbers go from 0 to 1; divide pixels by the "
                      "image's width and height",
                      numbers[i], numbers[i + 1]));
    }
    points.emplace_back(pixel_at(numbers[i], size.width), pixel_at(numbers[i + 1], size.height));
  }
  if (points.size() != 2) return drawing.polygon(label, points);
  const cv::Point2d corner = points[0] - points[1] / 2;
  drawing.box(label, {corner.x, corner.y, points[1].x, points[1].y});
}

Sheet read_rows(const std::string& file, const std::string& image, const ClassTable& table,
                Faults& faults) {
  std::string text = read_label_file(file);
  if (text.find('\0') != text.npos) refuse("{}: is not UTF-8 text; save the file as UTF-8", file);
  if (text.find('\n') == text.npos) std::ranges::replace(text, '\r', '\n');
  Drawing drawing(file, image, {}, faults);
  size_t line = 0;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    drawing.at("line", ++line);
    const std::string_view row = trimmed(std::string_view(text).substr(start, end - start));
    if (!row.empty() && !row.starts_with('#')) draw_row(row, table, drawing);
  }
  return drawing.finish();
}

/// Ids count from 1, as in Ultralytics' own COCO results.
Classes classes_of(ClassTable table, const std::vector<Sheet>& sheets) {
  if (table.file.empty()) {
    for (const Sheet& sheet : sheets) {
      for (const std::string& name : sheet.classes) {
        table.names.try_emplace(std::stoi(name.substr(name.find('_') + 1)), name);
      }
    }
  }
  Classes classes;
  for (const auto& [index, name] : table.names)
    classes.push_back({{std::to_string(index + 1)}, name});
  return classes;
}

}  // namespace

std::string yolo_label_file(std::string_view image) {
  std::string file = std::string(without_extension(image)) + ".txt";
  const size_t at = ("/" + file).rfind("/images/");
  return at == file.npos ? file : file.replace(at, 6, "labels");
}

std::vector<LabelPart> yolo_parts(const fs::path& yaml) {
  constexpr std::array<std::pair<const char*, Split>, 5> kKeys{{{"train", Split::kTrain},
                                                                {"val", Split::kVal},
                                                                {"valid", Split::kVal},
                                                                {"validation", Split::kVal},
                                                                {"test", Split::kTest}}};
  const Value root = read_yaml(yaml);
  std::vector<LabelPart> parts;
  for (const auto& [key, split] : kKeys) {
    const Value& value = entry_of(root, key);
    for (const Value& entry : value.kind == Value::Kind::kList ? value.items : std::vector{value}) {
      if (entry.text.empty()) continue;
      fs::path images = resolve(folder_above(yaml), entry_of(root, "path").text, entry.text);
      if (!images.has_filename()) images = images.parent_path();
      // Ultralytics demands a val, so people repeat train; Roboflow lists splits that are empty.
      const bool absent =
          !is_folder(images) && !is_file(images) && !is_folder(label_folder_of(images));
      if (std::ranges::count(parts, images, &LabelPart::images) > 0) continue;
      if (absent && (split == Split::kTest || entry.text == "../valid/images")) continue;
      parts.push_back({Format::kYolo, yaml, images, split, label_folder_of(images)});
    }
  }
  return parts;
}

Sheets read_yolo(const LabelPart& part, Faults& faults) {
  const ClassTable table = find_table(part.labels);
  const std::vector<std::string> images = list_images_of(part, faults);
  if (images.empty()) {
    refuse(
        "{}: finds no images in {}; YOLO's labels are in shares of their image's size, so give "
        "the folder of images",
        part.labels.string(), part.images.string());
  }
  const std::string image_root = part.images / "";
  const std::string label_root =
      (is_folder(part.labels) ? part.labels : fs::path(part.subset)) / "";
  std::vector<std::string> files(images.size());
  parallel_for(images.size(), [&](size_t i) {
    const std::string stem(without_extension(images[i]));
    const std::string mirrored =
        stem.starts_with(image_root) ? label_root + stem.substr(image_root.size()) + ".txt" : "";
    for (const std::string& tried : {mirrored, yolo_label_file(images[i]), stem + ".txt"}) {
      if (const fs::path file = as_stored(tried); files[i].empty() && is_file(file))
        files[i] = file;
    }
  });
  if (std::ranges::all_of(files, &std::string::empty)) {
    refuse("{}: no image in {} has a label file, such as {}", part.labels.string(),
           part.images.string(), yolo_label_file(images.front()));
  }
  if (is_folder(part.images) && is_folder(label_root)) {
    const std::unordered_set<std::string_view> used(files.begin(), files.end());
    const auto is_text = [](std::string_view name) { return name.ends_with(".txt"); };
    for (const std::string& file : files_below(label_root, is_text)) {
      if (used.contains(file) || format_of_file(file) != Format::kYolo) continue;
      faults.warn("labels without an image", "{}: has no image in {} and is left out", file,
                  part.images.string());
    }
  }
  const auto read = [&](size_t i) {
    if (!files[i].empty()) return read_rows(files[i], images[i], table, faults);
    faults.warn("images without labels", "{}: has no label file, so it counts as holding no object",
                images[i]);
    return Drawing(part.labels, images[i], {}, faults).finish();
  };
  std::vector<Sheet> sheets = read_sheets(images.size(), read, faults);
  return {classes_of(table, sheets), std::move(sheets)};
}

}  // namespace maskwright
