// The VGG Image Annotator: exports of versions 1 and 2 as JSON or CSV, and projects of 2 and 3.
#include <algorithm>
#include <array>
#include <numbers>
#include <set>

#include <maskwright/core/io/json_writer.h>
#include <maskwright/core/log.h>
#include <maskwright/core/spec/value.h>
#include <maskwright/data/formats/readers.h>
#include <maskwright/data/ids.h>
#include <maskwright/data/json/values.h>
#include <maskwright/data/labels/folder.h>
#include <maskwright/data/labels/json.h>

namespace maskwright {
namespace {

struct Region {
  MaybeJson shape;                                // Version 3: the whole entry of metadata.
  std::map<std::string, std::string> attributes;  // Those that have a value.
};

struct Entry {
  std::string image;
  std::vector<Region> regions;
};

/// What an attribute's drop-down list or buttons offer: for each id, a name.
using Options = std::vector<std::pair<std::string, std::string>>;

struct Project {
  std::vector<Entry> entries;
  std::map<std::string, Options> options;
  bool version_3 = false;
};

/// Text, or the names of the boxes that are ticked.
std::string value_of(Json value) {
  std::string text(trimmed(text_in(value)));
  for (const auto& [name, ticked] : members_in(value)) {
    if (json_flag(ticked) == true) text.append(text.empty() ? "" : ",").append(name);
  }
  return text;
}

Region region_of(Json region) {
  Region found{member(region, "shape_attributes")};
  for (const auto& [name, value] : members_in(member(region, "region_attributes"))) {
    if (std::string text = value_of(value); !text.empty()) found.attributes.emplace(name, text);
  }
  return found;
}

Project read_version_2(Json root) {
  Project project;
  for (const auto& [name, attribute] :
       members_in(member(member(root, "_via_attributes"), "region"))) {
    for (const auto& [id, description] : members_in(member(attribute, "options"))) {
      const bool described = id_number({std::string(id)}) && !text_in(description).empty();
      project.options[std::string(name)].emplace_back(id, described ? text_in(description) : id);
    }
  }
  for (const Json image : items_in(member(root, "_via_img_metadata").value_or(root))) {
    Entry& entry = project.entries.emplace_back(Entry{text_in(member(image, "filename"))});
    for (const Json region : items_in(member(image, "regions"))) {
      if (!region.is_null()) entry.regions.push_back(region_of(region));
    }
  }
  return project;
}

Project read_version_3(Json root, const std::string& file) {
  constexpr double kImage = 2;
  Project project{.version_3 = true};
  std::map<std::string_view, std::string> attributes;
  for (const auto& [key, attribute] : members_in(member(root, "attribute"))) {
    const std::string& name = attributes[key] = text_in(member(attribute, "aname"));
    for (const auto& [id, text] : members_in(member(attribute, "options"))) {
      project.options[name].emplace_back(id, text_in(text));
    }
  }
  std::map<std::string, size_t, std::less<>> entry_of_file;
  for (const auto& [id, media] : members_in(member(root, "file"))) {
    if (member(media, "type") && number_or_zero(media, "type") != kImage) {
      refuse("{}: {} is a video or a sound; label its frames as images", file,
             text_in(member(media, "fname")));
    }
    entry_of_file.emplace(id, project.entries.size());
    project.entries.push_back({text_in(member(media, "fname"))});
  }
  std::map<std::string, std::string, std::less<>> file_of_view;
  for (const auto& [id, view] : members_in(member(root, "view"))) {
    const std::vector<Json> files = items_in(member(view, "fid_list"));
    if (files.size() == 1) file_of_view.emplace(id, text_in(files[0]));
  }
  for (const auto& [id, metadata] : members_in(member(root, "metadata"))) {
    if (items_in(member(metadata, "xy")).empty()) continue;  // It is about the whole image.
    const auto entry = entry_of_file.find(file_of_view[text_in(member(metadata, "vid"))]);
    if (entry == entry_of_file.end()) refuse("{}: region {} belongs to no image", file, id);
    Region& region = project.entries[entry->second].regions.emplace_back(Region{metadata});
    for (const auto& [key, value] : members_in(member(metadata, "av"))) {
      if (std::string text = value_of(value); !text.empty())
        region.attributes[attributes[key]] = text;
    }
  }
  return project;
}

std::vector<std::vector<std::string>> csv_rows(std::string_view text, char comma) {
  std::vector<std::vector<std::string>> rows{{""}};
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"' && !(quoted && text.substr(i).starts_with("\"\""))) {
      quoted = !quoted;
    } else if (!quoted && text[i] == comma) {
      rows.back().emplace_back();
    } else if (!quoted && (text[i] == '\n' || text[i] == '\r')) {
      if (!text.substr(i).starts_with("\r\n")) rows.push_back({""});
    } else {
      rows.back().back() += text[i];
      i += text[i] == '"' ? 1 : 0;
    }
  }
  return rows;
}

/// The CSV has a row for each region, with JSON in its cells. Gives the JSON export of the same.
std::string csv_as_json(std::string_view text, const std::string& file) {
  const size_t key = text.find("region_shape_attributes");
  const size_t comma = text.find_last_of(",;\t", key);
  const auto rows = csv_rows(text, comma == text.npos ? ',' : text[comma]);
  std::map<std::string, size_t> columns;
  std::map<std::string, std::string> regions;
  simdjson::dom::parser parser;
  for (size_t line = 0; line < rows.size(); ++line) {
    const std::vector<std::string>& row = rows[line];
    if (std::ranges::all_of(row, [](const auto& cell) { return trimmed(cell).empty(); })) continue;
    if (!columns.contains("region_shape_attributes")) {
      columns.clear();
      for (size_t i = 0; i < row.size(); ++i) {
        const std::string_view name = trimmed(row[i]);
        columns.emplace(name.substr(name.starts_with('#') ? 1 : 0), i);
      }
      continue;
    }
    const std::string place = fmt::format("{}:{}", file, line + 1);
    const auto cell = [&](const char* name) {
      const auto column = columns.find(name);
      if (column == columns.end() || column->second >= row.size())
        refuse("{}: has no {}", place, name);
      return std::string(trimmed(row[column->second]));
    };
    const auto json = [&](const char* name) {
      return simdjson::minify(parse_json(cell(name), fmt::format("{}: {}", place, name), parser));
    };
    std::string& list = regions[cell("filename")];
    const std::string shape = json("region_shape_attributes");
    if (shape == "{}") continue;
    list += fmt::format(R"({}{{"shape_attributes": {}, "region_attributes": {}}})",
                        list.empty() ? "" : ",", shape, json("region_attributes"));
  }
  std::vector<std::string> images;
  for (const auto& [image, list] : regions) {
    images.push_back(fmt::format(R"({{"filename": {}, "regions": [{}]}})", json_text(image), list));
  }
  return fmt::format("[{}]", fmt::join(images, ","));
}

/// VIA has no classes, only attributes that its user names. Empty if no region has one.
std::string class_attribute(const Project& project, const std::string& file) {
  std::set<std::string> used;
  for (const Entry& entry : project.entries) {
    for (const Region& region : entry.regions) {
      for (const auto& attribute : region.attributes) used.insert(attribute.first);
    }
  }
  std::erase_if(used, [](const std::string& name) {
    return std::set<std::string>{"id", "track", "track_id", "image_quality"}.contains(
        spec_detail::lower_case(name));
  });
  if (used.size() < 2) return used.empty() ? "" : *used.begin();
  for (const std::string word : {"class", "label", "category", "type", "object", "name"}) {
    for (const std::string& name : used) {
      const std::string lower = spec_detail::lower_case(name);
      if (lower == word || lower == word + "s" || lower == word + "_name") return name;
    }
  }
  const auto has_options = [&](const std::string& name) { return project.options.contains(name); };
  if (std::ranges::count_if(used, has_options) == 1)
    return *std::ranges::find_if(used, has_options);
  refuse("{}: its regions have the attributes {}; rename the one that holds the class to \"class\"",
         file, fmt::join(used, ", "));
}

void draw_version_2(const MaybeJson& shape, const ShapeLabel& label, Drawing& drawing) {
  const std::string kind = text_in(member(shape, "name"));
  const auto number = [&](const char* key) { return number_in(shape, key, drawing); };
  if (kind == "polygon" || kind == "polyline") {
    const std::vector<double> xs = numbers_in(shape, "all_points_x", drawing);
    const std::vector<double> ys = numbers_in(shape, "all_points_y", drawing);
    if (xs.size() != ys.size()) {
      drawing.fail(fmt::format("has {} all_points_x but {} all_points_y", xs.size(), ys.size()));
    }
    Points points;
    for (size_t i = 0; i < xs.size(); ++i) points.emplace_back(xs[i], ys[i]);
    return kind == "polygon" ? drawing.polygon(label, points) : drawing.line(label, points);
  }
  if (kind == "rect") {
    drawing.polygon(label,
                    corners_of({number("x"), number("y"), number("width"), number("height")}));
  } else if (kind == "circle") {
    drawing.polygon(label,
                    ellipse_points({number("cx"), number("cy")}, {number("r"), number("r")}));
  } else if (kind == "ellipse") {
    drawing.polygon(label,
                    ellipse_points({number("cx"), number("cy")}, {number("rx"), number("ry")},
                                   number_or_zero(shape, "theta") * 180 / std::numbers::pi));
  } else if (kind == "point") {
    drawing.skip(kind);
  } else {
    drawing.fail(fmt::format("has the unknown shape \"{}\"", kind));
  }
}

Points circle_through(const Points& points) {
  const cv::Point2d a = points[1] - points[0];
  const cv::Point2d b = points[2] - points[0];
  const cv::Point2d sum = a.dot(a) * b - b.dot(b) * a;
  const cv::Point2d arm = cv::Point2d(sum.y, -sum.x) / (2 * a.cross(b));
  return ellipse_points(points[0] + arm, {cv::norm(arm), cv::norm(arm)});
}

/// `xy` is the shape's number, then its coordinates.
void draw_version_3(const MaybeJson& metadata, const ShapeLabel& label, Drawing& drawing) {
  enum Kind {
    kPoint = 1,
    kRectangle,
    kCircle,
    kEllipse,
    kLine,
    kPolyline,
    kPolygon,
    kExtremeRectangle,
    kExtremeCircle
  };
  const std::vector<double> xy = numbers_in(metadata, "xy", drawing);
  const auto is = [&](Kind kind, size_t numbers = 0) {
    return xy[0] == static_cast<int>(kind) &&
           (numbers > 0 ? xy.size() == numbers + 1 : xy.size() % 2 == 1);
  };
  Points points;
  for (size_t i = 1; i + 1 < xy.size(); i += 2) points.emplace_back(xy[i], xy[i + 1]);
  if (is(kPoint)) return drawing.skip("point");
  if (is(kLine) || is(kPolyline)) return drawing.line(label, points);
  if (is(kRectangle, 4)) {
    points = corners_of({xy[1], xy[2], xy[3], xy[4]});
  } else if (is(kCircle, 3) || is(kEllipse, 4)) {
    points = ellipse_points(points[0], {xy[3], xy.back()});
  } else if (is(kExtremeRectangle)) {
    points = corners_of(box_around(points));
  } else if (is(kExtremeCircle, 6)) {
    points = circle_through(points);
  } else if (!is(kPolygon)) {
    drawing.fail(fmt::format("has shape {} with {} numbers, which VIA does not write", xy[0],
                             xy.size() - 1));
  }
  drawing.polygon(label, points);
}

/// Replaces the ids of options by their names, and lists those.
Classes name_options(Project& project, const std::string& attribute) {
  const Options& options = project.options[attribute];
  const std::map<std::string, std::string> names(options.begin(), options.end());
  for (Entry& entry : project.entries) {
    for (Region& region : entry.regions) {
      std::string& value = region.attributes[attribute];
      if (const auto name = names.find(value); name != names.end()) value = name->second;
    }
  }
  Classes listed;
  for (const auto& [id, name] : options) {
    if (!trimmed(name).empty()) listed.push_back({{}, name});
  }
  return listed;
}

/// The class of regions that name none, where that leaves no doubt.
std::string only_class(const Project& project, const std::string& attribute) {
  std::set<std::string> names;
  for (const Entry& entry : project.entries) {
    for (const Region& region : entry.regions) names.insert(region.attributes.at(attribute));
  }
  names.erase("");
  return names.empty() ? kNamelessClass : names.size() == 1 ? *names.begin() : "";
}

}  // namespace

Sheets read_via(const LabelPart& part, Faults& faults) {
  const std::string file = part.labels;
  std::string text = read_label_file(file);
  if (trimmed(text).find_first_of("{[") != 0) text = csv_as_json(text, file);
  simdjson::dom::parser parser;
  const Json root = parse_json(std::move(text), file, parser);
  Project project = member(root, "view") ? read_version_3(root, file) : read_version_2(root);
  const std::string attribute = class_attribute(project, file);
  Classes listed = name_options(project, attribute);
  const std::string fallback = only_class(project, attribute);

  const ImageFinder finder(part.image_folders(), faults);
  const auto read = [&](size_t i) {
    Entry& entry = project.entries[i];
    if (entry.image.empty()) refuse("{}: entry {} has no filename", file, i + 1);
    std::ranges::replace(entry.image, '\\', '/');
    Drawing drawing(file, finder.find(entry.image), {}, faults);
    size_t number = 0;
    for (const Region& region : entry.regions) {
      drawing.at("region", ++number);
      const std::string& name = region.attributes.at(attribute);
      if (name.empty() && !attribute.empty() && !fallback.empty()) {
        faults.warn("regions without a class", "{}: region {} of {} has no {}, and is taken as {}",
                    file, number, entry.image, attribute, fallback);
      }
      const ShapeLabel label{name.empty() ? fallback : name};
      (project.version_3 ? draw_version_3 : draw_version_2)(region.shape, label, drawing);
    }
    return drawing.finish();
  };
  return {std::move(listed), read_sheets(project.entries.size(), read, faults)};
}

}  // namespace maskwright
