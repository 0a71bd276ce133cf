// Pascal VOC: an XML file of boxes for each image, and masks in SegmentationObject. Also the
// polygons and turned boxes that Roboflow, MIT's LabelMe and roLabelImg add to that XML.
#include <algorithm>
#include <numbers>

#include <maskwright/core/io/files.h>
#include <maskwright/core/log.h>
#include <maskwright/data/formats/readers.h>
#include <maskwright/data/json/values.h>
#include <maskwright/data/labels/class_list.h>
#include <maskwright/data/labels/folder.h>
#include <maskwright/data/labels/id_image.h>
#include <maskwright/data/labels/xml.h>
#include <maskwright/data/masks/runs.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

constexpr int32_t kVoid = 255;  // The rims of objects, and what is hard to label.

/// The index that has this 0xRRGGBB in VOC's palette, which deals its bits to the three channels.
int32_t index_of_colour(int32_t colour) {
  int32_t index = 0;
  for (int bit = 0; bit < 24; ++bit)
    index |= ((colour >> (23 - 8 * (bit % 3) - bit / 3)) & 1) << bit;
  return index;
}

/// The names of the values in SegmentationClass.
struct ClassTable {
  std::map<int32_t, std::string> by_index;
  std::map<int32_t, std::string> by_colour;
};

/// From CVAT's labelmap.txt, with lines of "name:r,g,b::", or LabelMe's class_names.txt.
ClassTable read_table(const fs::path& root) {
  ClassTable table;
  const bool coloured = is_file(root / "labelmap.txt");
  const fs::path file = root / (coloured ? "labelmap.txt" : "class_names.txt");
  if (!is_file(file)) return table;
  for (const Category& line : read_class_list(file)) {
    if (line.name.starts_with('#')) continue;
    const std::string name = coloured ? line.name.substr(0, line.name.find(':')) : line.name;
    table.by_index.emplace(table.by_index.size(), name);
    uint32_t colour = 0;
    std::vector<std::string_view> numbers =
        split_at(std::string_view(line.name).substr(name.size()), ":,");
    numbers.resize(3);
    for (const std::string_view number : numbers) {
      colour = 256 * colour +
               static_cast<uint32_t>(std::clamp(parse_number(number).value_or(0), 0.0, 255.0));
    }
    if (colour > 0) table.by_colour.emplace(colour, name);
  }
  return table;
}

struct Boxed {
  ShapeLabel label;
  Box box;
};

Points points_of(pugi::xml_node polygon, const Drawing& drawing) {
  Points points;
  for (const pugi::xml_node point : polygon.children("pt")) {
    points.push_back({xml_number(point, "x", drawing), xml_number(point, "y", drawing)});
  }
  // Roboflow: x1, y1, x2, y2 and so on.
  for (const pugi::xml_node x : polygon.children()) {
    const pugi::xml_node y = x.next_sibling();
    if (x.name()[0] != 'x') continue;
    const std::optional<double> first = parse_number(trimmed(x.child_value()));
    const std::optional<double> second = parse_number(trimmed(y.child_value()));
    if (!first || !second || y.name()[0] != 'y') {
      drawing.fail(fmt::format("has a polygon whose {} and its y are not two numbers", x.name()));
    }
    points.emplace_back(*first, *second);
  }
  return points;
}

/// Draws the objects that have an outline, and returns the others.
std::vector<Boxed> read_objects(pugi::xml_node root, Drawing& drawing) {
  // The challenge's own files count pixels from 1; labelling tools give their edges from 0.
  const bool from_one =
      xml_text(root.child("source"), "database").find("VOC") != std::string_view::npos;
  std::vector<Boxed> boxes;
  size_t count = 0;
  for (const pugi::xml_node object : root.children("object")) {
    drawing.at("object", ++count);
    if (xml_text(object, "deleted") == "1") continue;
    const ShapeLabel label{std::string(xml_text(object, "name")), std::to_string(count)};
    const pugi::xml_node turned_box = object.child("robndbox");
    const auto number = [&](const char* name) {
      return xml_number(turned_box ? turned_box : object.child("bndbox"), name, drawing);
    };
    if (object.child("polygon")) {
      for (const pugi::xml_node polygon : object.children("polygon")) {
        drawing.polygon(label, points_of(polygon, drawing));
      }
    } else if (turned_box) {
      const cv::Point2d centre{number("cx"), number("cy")};
      const Box box{centre.x - number("w") / 2, centre.y - number("h") / 2, number("w"),
                    number("h")};
      drawing.polygon(label,
                      turned(corners_of(box), centre, number("angle") * 180 / std::numbers::pi));
    } else {
      const double shift = from_one ? 1 : 0;
      const Box box = box_around(
          {{number("xmin") - shift, number("ymin") - shift}, {number("xmax"), number("ymax")}});
      double degrees = 0;  // CVAT's.
      for (const pugi::xml_node attribute : object.child("attributes").children("attribute")) {
        if (xml_text(attribute, "name") == "rotation")
          degrees = xml_number_or_zero(attribute, "value");
      }
      boxes.push_back({label, box_around(turned(corners_of(box), centre_of(box), degrees))});
    }
  }
  drawing.at(nullptr, 0);
  return boxes;
}

double overlap(const Box& a, const Box& b) {
  const cv::Rect2d one(a.x, a.y, a.width, a.height);
  const cv::Rect2d other(b.x, b.y, b.width, b.height);
  const double shared = (one & other).area();
  return shared > 0 ? shared / (one.area() + other.area() - shared) : 0;
}

/// Object k has the value k, unless the boxes say otherwise. Null if no box fits the mask.
Boxed* box_of(int32_t id, const Rle& mask, std::vector<Boxed>& boxes) {
  const Box around = runs_box(mask.counts, mask.height);
  const auto fit = [&](const Boxed& boxed) { return overlap(boxed.box, around); };
  if (id >= 1 && id <= std::ssize(boxes) && fit(boxes[id - 1]) >= 0.5) return &boxes[id - 1];
  const auto best = std::ranges::max_element(boxes, {}, fit);
  if (best != boxes.end() && fit(*best) >= 0.5) return &*best;
  return id >= 1 && id <= std::ssize(boxes) && fit(boxes[id - 1]) > 0 ? &boxes[id - 1] : nullptr;
}

/// The value that most of the mask's pixels have.
int32_t commonest(const cv::Mat& values, const Rle& mask) {
  std::map<int32_t, int64_t> counts;
  uint32_t at = 0;
  for (size_t i = 0; i < mask.counts.size(); at += mask.counts[i++]) {
    for (uint32_t pixel = at; i % 2 == 1 && pixel < at + mask.counts[i]; ++pixel) {
      ++counts[values.at<int32_t>(static_cast<int>(pixel % mask.height),
                                  static_cast<int>(pixel / mask.height))];
    }
  }
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })
      ->first;
}

class VocReader {
 public:
  VocReader(const LabelPart& part, Faults& faults) : faults_(faults) {
    const bool listed = is_file(part.labels) && extension_of(part.labels.native()) == ".txt";
    const fs::path folder = is_folder(part.labels) ? part.labels : folder_above(part.labels);
    const bool is_root =
        is_folder(folder / "Annotations") || is_folder(folder / "SegmentationObject");
    root_ = listed ? folder_above(folder_above(folder)) : is_root ? folder : folder_above(folder);
    xml_ = listed || is_root ? root_ / "Annotations" : folder;
    masked_ = is_folder(root_ / "SegmentationObject");
    table_ = read_table(root_);
    const fs::path beside = images_beside(xml_);
    finder_.emplace(std::vector{!part.images.empty() ? part.images
                                : is_folder(beside)  ? beside
                                                     : root_},
                    faults);

    if (listed) {
      const std::string text = read_label_file(part.labels);
      for (const std::string_view line : split_at(text, "\r\n")) {
        if (!trimmed(line).empty()) stems_.emplace_back(trimmed(line));
      }
    } else if (!is_folder(part.labels)) {
      stems_.push_back(part.labels.stem());
    } else {
      const std::string start = (masked_ ? root_ / "SegmentationObject" : xml_) / "";
      const auto wanted = [&](std::string_view name) {
        return name.ends_with(masked_ ? ".png" : ".xml");
      };
      for (const std::string& file : files_below(start, wanted)) {
        stems_.emplace_back(without_extension(file.substr(start.size())));
      }
      whole_ = true;
    }
  }

  [[nodiscard]] Sheets read_all() const {
    std::vector<Sheet> sheets = read_sheets(
        stems_.size(), [&](size_t i) { return read(stems_[i]); }, faults_);
    if (whole_) warn_of_unlabelled(finder_->files(), sheets, faults_);
    Classes listed;
    for (const auto& [index, name] : table_.by_index) {
      if (name != "background" && !is_no_class(name)) listed.push_back({{}, name});
    }
    return {listed.empty() ? listed_classes(xml_, sheets) : listed, std::move(sheets)};
  }

 private:
  [[nodiscard]] std::optional<Sheet> read(const std::string& stem) const {
    const fs::path xml = xml_ / (stem + ".xml");
    const fs::path objects = root_ / "SegmentationObject" / (stem + ".png");
    const bool has_masks = masked_ && is_file(objects);
    if (!has_masks && !is_file(xml)) {
      faults_.warn("images without labels", "{}: is not there, so its image is left out",
                   xml.string());
      return std::nullopt;
    }
    const pugi::xml_document document = is_file(xml) ? read_xml(xml) : pugi::xml_document();
    const pugi::xml_node root = document.document_element();
    if (root && root.name() != std::string_view("annotation")) {
      faults_.warn("other XML files", "{}: is no Pascal VOC file and is left out", xml.string());
      return std::nullopt;
    }
    std::string named(xml_text(root, "filename"));
    std::ranges::replace(named, '\\', '/');
    const bool renamed = without_extension(file_name_of(named)) != file_name_of(stem);
    std::string image =
        renamed ? "" : finder_->search(stem + named.substr(without_extension(named).size()));
    if (image.empty()) image = finder_->search_stem(stem);
    if (image.empty()) image = finder_->find(named.empty() ? stem + ".jpg" : named);

    const IdImage ids = has_masks ? read_id_image(objects) : IdImage();
    const pugi::xml_node size = root.child("size");
    const cv::Size2d stated{xml_number_or_zero(size, "width"), xml_number_or_zero(size, "height")};
    Drawing drawing(has_masks ? objects : xml, image,
                    has_masks ? cv::Size2d(ids.ids.size()) : stated, faults_);
    std::vector<Boxed> boxes = read_objects(root, drawing);
    if (has_masks) draw_masks(stem, ids, boxes, drawing);
    for (const Boxed& boxed : boxes) {
      if (!boxed.label.group.empty()) drawing.box(boxed.label, boxed.box);
    }
    return drawing.finish();
  }

  /// Empties the boxes that get a mask.
  void draw_masks(const std::string& stem, const IdImage& objects, std::vector<Boxed>& boxes,
                  Drawing& drawing) const {
    const fs::path file = root_ / "SegmentationClass" / (stem + ".png");
    const IdImage classes = is_file(file) ? read_id_image(file) : IdImage();
    if (!classes.ids.empty() && classes.ids.size() != objects.ids.size()) {
      drawing.fail("has another size than " + file.string());
    }
    std::map<int32_t, Rle> masks;
    for (auto& [value, mask] : masks_by_id(objects.ids, stem)) {
      masks.emplace(objects.colours ? index_of_colour(value) : value, std::move(mask));
    }
    if (!objects.deep) masks.erase(kVoid);
    for (auto& [id, mask] : masks) {
      Boxed* boxed = box_of(id, mask, boxes);
      std::string name = boxed != nullptr ? boxed->label.name : kNamelessClass;
      if (!classes.ids.empty() && (boxed == nullptr || !table_.by_index.empty())) {
        name = class_name(commonest(classes.ids, mask), classes.colours);
      } else if (boxed == nullptr && !boxes.empty()) {
        drawing.fail(fmt::format("has the value {} where its XML file has no object", id));
      }
      if (boxed != nullptr && boxed->label.name == name) *boxed = {};
      if (!name.empty()) drawing.mask({name}, std::move(mask));
    }
  }

  /// Empty for the background and for void.
  [[nodiscard]] std::string class_name(int32_t value, bool colour) const {
    if (colour && table_.by_colour.contains(value)) return table_.by_colour.at(value);
    const int32_t index = colour ? index_of_colour(value) : value;
    if (index == 0 || index == kVoid) return {};
    const auto found = table_.by_index.find(index);
    return found != table_.by_index.end() ? found->second : fmt::format("class_{}", index);
  }

  Faults& faults_;
  fs::path root_;
  fs::path xml_;
  bool masked_ = false;
  bool whole_ = false;  // Not a list's part of the images.
  ClassTable table_;
  std::optional<ImageFinder> finder_;
  std::vector<std::string> stems_;
};

}  // namespace

std::vector<LabelPart> voc_parts(const fs::path& folder) {
  const bool masked = is_folder(folder / "SegmentationObject");
  const auto is_xml = [](std::string_view name) { return name.ends_with(".xml"); };
  if (!masked && (!is_folder(folder / "ImageSets") || !is_folder(folder / "Annotations") ||
                  files_below(folder / "Annotations", is_xml).empty())) {
    return {};
  }
  const fs::path lists = folder / "ImageSets" / (masked ? "Segmentation" : "Main");
  std::vector<LabelPart> parts;
  if (is_folder(lists)) {
    for (const std::string& file :
         files_below(lists, [](auto name) { return name.ends_with(".txt"); })) {
      // Main also has a list for each class, such as dog_train.txt.
      const std::string_view name = file_name_of(file);
      const Split split = name.find('_') == name.npos ? split_named(name) : Split::kAll;
      if (split != Split::kAll && !trimmed(read_label_file(file)).empty()) {
        parts.push_back({Format::kVoc, file, {}, split});
      }
    }
  }
  if (std::ranges::count(parts, Split::kTrain, &LabelPart::split) > 0) return parts;
  return {{Format::kVoc, folder}};
}

Sheets read_voc(const LabelPart& part, Faults& faults) {
  return VocReader(part, faults).read_all();
}

}  // namespace maskwright
