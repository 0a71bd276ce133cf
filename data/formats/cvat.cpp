// "CVAT for images 1.1" and "CVAT for video 1.1", of a job, a task or a project.
#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include <maskwright/core/limits.h>
#include <maskwright/core/log.h>
#include <maskwright/data/formats/readers.h>
#include <maskwright/data/json/values.h>
#include <maskwright/data/labels/folder.h>
#include <maskwright/data/labels/xml.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

struct Frame {
  std::string image;
  cv::Size2d size;
  std::vector<pugi::xml_node> shapes;
};

std::vector<double> numbers_in(pugi::xml_node shape, const char* name, const Drawing& drawing) {
  std::vector<double> numbers;
  for (const std::string_view word : split_at(xml_text(shape, name), ",; \t\r\n")) {
    const std::optional<double> number = parse_number(word);
    if (!number) {
      drawing.fail(
          fmt::format("has \"{}\" in its {}, where a number belongs", word.substr(0, 40), name));
    }
    numbers.push_back(*number);
  }
  return numbers;
}

/// Runs of background and object, along the rows of the mask's own box.
Rle mask_of(pugi::xml_node shape, const Drawing& drawing) {
  const auto whole = [&](const char* name) {
    const double number = xml_number(shape, name, drawing);
    if (std::abs(number) > kMaxCoordinate) {
      drawing.fail(fmt::format("has the {} {}; the limit is {:.0f}", name, number, kMaxCoordinate));
    }
    return static_cast<int>(number);
  };
  const cv::Rect window{whole("left"), whole("top"), whole("width"), whole("height")};
  const std::vector<double> counts = numbers_in(shape, "rle", drawing);
  double total = 0;
  for (const double count : counts) total += count >= 0 && count == std::floor(count) ? count : NAN;
  if (window.empty() || total != 1.0 * window.width * window.height) {
    drawing.fail(fmt::format("has an rle that does not fill its {}x{} pixels exactly", window.width,
                             window.height));
  }
  RowRuns runs(window, drawing.size());
  int64_t at = 0;
  for (size_t i = 0; i < counts.size(); ++i) {
    const int64_t first = std::exchange(at, at + static_cast<int64_t>(counts[i]));
    if (i % 2 == 1) runs.add(first, at);
  }
  return runs.finish();
}

/// A shape in a track has its label and group from the track.
ShapeLabel label_of(pugi::xml_node shape) {
  const pugi::xml_node owner = shape.attribute("label") ? shape : shape.parent();
  const std::string_view group = xml_text(owner, "group_id");
  return {std::string(xml_text(owner, "label")), std::string(group == "0" ? "" : group)};
}

void draw_shape(pugi::xml_node shape, Drawing& drawing) {
  const std::string_view kind = shape.name();
  const ShapeLabel label = label_of(shape);
  const auto number = [&](const char* name) { return xml_number(shape, name, drawing); };
  const double degrees = xml_text(shape, "rotation").empty() ? 0 : number("rotation");
  if (kind == "polygon" || kind == "polyline") {
    const std::vector<double> numbers = numbers_in(shape, "points", drawing);
    if (numbers.size() % 2 != 0) drawing.fail("has points that are not pairs of x and y");
    Points points;
    for (size_t i = 0; i < numbers.size(); i += 2) points.emplace_back(numbers[i], numbers[i + 1]);
    return kind == "polygon" ? drawing.polygon(label, points) : drawing.line(label, points);
  }
  if (kind == "box") {
    const Box box = box_around({{number("xtl"), number("ytl")}, {number("xbr"), number("ybr")}});
    drawing.polygon(label, turned(corners_of(box), centre_of(box), degrees));
  } else if (kind == "ellipse") {
    drawing.polygon(
        label, ellipse_points({number("cx"), number("cy")}, {number("rx"), number("ry")}, degrees));
  } else if (kind == "mask") {
    drawing.mask(label, mask_of(shape, drawing));
  } else if (kind != "tag") {
    drawing.skip(kind);
  }
}

/// A box that is grouped with outlines and lies around them is their bounding box, and no part.
void drop_bounding_boxes(std::vector<pugi::xml_node>& shapes, Drawing& drawing) {
  std::map<std::pair<std::string, std::string>, Points> outlines;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const ShapeLabel label = label_of(shapes[i]);
    if (label.group.empty()) continue;
    drawing.at("shape", i + 1);
    const auto number = [&](const char* name) { return xml_number_or_zero(shapes[i], name); };
    Points& points = outlines[{label.name, label.group}];
    const std::vector<double> numbers = numbers_in(shapes[i], "points", drawing);
    for (size_t k = 1; k < numbers.size(); k += 2) points.emplace_back(numbers[k - 1], numbers[k]);
    if (!shapes[i].attribute("rle")) continue;
    points.emplace_back(number("left"), number("top"));
    points.push_back(points.back() + cv::Point2d(number("width"), number("height")));
  }
  std::map<std::pair<std::string, std::string>, Box> bounds;
  for (const auto& [group, points] : outlines) bounds[group] = box_around(points);
  for (pugi::xml_node& shape : shapes) {
    const ShapeLabel label = label_of(shape);
    if (shape.name() != std::string_view("box") || label.group.empty()) continue;
    const Box box = bounds[{label.name, label.group}];
    const cv::Rect2d inner(box.x, box.y, box.width, box.height);
    const auto number = [&](const char* name) { return xml_number_or_zero(shape, name); };
    const cv::Rect2d outer(cv::Point2d(number("xtl"), number("ytl")),
                           cv::Point2d(number("xbr"), number("ybr")));
    if ((inner & outer).area() > 0.9 * inner.area()) shape = {};
  }
}

std::vector<Frame> frames_of(pugi::xml_node root, const std::string& subset) {
  std::vector<Frame> frames;
  for (const pugi::xml_node image : root.children("image")) {
    if (xml_text(image, "subset") != subset) continue;
    frames.push_back({std::string(xml_text(image, "name")),
                      {xml_number_or_zero(image, "width"), xml_number_or_zero(image, "height")},
                      {image.begin(), image.end()}});
  }
  pugi::xml_node size = root.first_element_by_path("meta/task/original_size");
  if (!size) size = root.first_element_by_path("meta/original_size");
  std::map<std::string, size_t> numbered;
  for (const pugi::xml_node track : root.children("track")) {
    if (xml_text(track, "subset") != subset) continue;
    for (const pugi::xml_node shape : track.children()) {
      if (!shape.attribute("frame")) continue;
      const std::string name = fmt::format("frame_{:0>6}", xml_text(shape, "frame"));
      const auto [entry, fresh] = numbered.try_emplace(name, frames.size());
      if (fresh) {
        frames.push_back(
            {name, {xml_number_or_zero(size, "width"), xml_number_or_zero(size, "height")}});
      }
      if (xml_text(shape, "outside") != "1") frames[entry->second].shapes.push_back(shape);
    }
  }
  return frames;
}

}  // namespace

std::vector<LabelPart> cvat_parts(const fs::path& file) {
  const pugi::xml_document document = read_xml(file);
  std::set<std::string> subsets;
  for (const char* kind : {"image", "track"}) {
    for (const pugi::xml_node node : document.document_element().children(kind)) {
      subsets.emplace(xml_text(node, "subset"));
    }
  }
  if (subsets.empty()) subsets.emplace();
  std::vector<LabelPart> parts;
  for (const std::string& subset : subsets) {
    const fs::path images = folder_above(file) / "images" / subset;
    const Split split = split_named(subset);
    parts.push_back({Format::kCvat, file, !subset.empty() && is_folder(images) ? images : "",
                     split == Split::kAll && subsets.size() > 1 ? Split::kTrain : split, subset});
  }
  return parts;
}

Sheets read_cvat(const LabelPart& part, Faults& faults) {
  const pugi::xml_document document = read_xml(part.labels);
  const pugi::xml_node root = document.document_element();
  Classes listed;
  for (const pugi::xml_node owner : root.child("meta").children()) {
    for (const pugi::xml_node label : owner.child("labels").children("label")) {
      const std::string_view type = xml_text(label, "type");
      if (type == "tag" || type == "points" || type == "skeleton" || label.child("parent"))
        continue;
      if (!xml_text(label, "name").empty())
        listed.push_back({{}, std::string(xml_text(label, "name"))});
    }
  }
  std::vector<fs::path> folders = part.image_folders();
  if (!part.subset.empty() && is_folder(folders.back() / part.subset))
    folders = {folders.back() / part.subset};
  const ImageFinder finder(folders, faults);
  std::vector<Frame> frames = frames_of(root, part.subset);
  const auto read = [&](size_t i) {
    Frame& frame = frames[i];
    if (frame.image.empty()) refuse("{}: image {} has no name", part.labels.string(), i + 1);
    std::ranges::replace(frame.image, '\\', '/');
    Drawing drawing(part.labels, finder.find(frame.image), frame.size, faults);
    drop_bounding_boxes(frame.shapes, drawing);
    for (size_t k = 0; k < frame.shapes.size(); ++k) {
      drawing.at("shape", k + 1);
      if (frame.shapes[k].type() == pugi::node_element) draw_shape(frame.shapes[k], drawing);
    }
    return drawing.finish();
  };
  return {std::move(listed), read_sheets(frames.size(), read, faults)};
}

}  // namespace maskwright
