#include <algorithm>
#include <cmath>
#include <unordered_set>

#include <maskwright/core/io/mapped_file.h>
#include <maskwright/core/limits.h>
#include <maskwright/core/log.h>
#include <maskwright/core/threads.h>
#include <maskwright/data/image/image.h>
#include <maskwright/data/labels/folder.h>
#include <maskwright/data/labels/sheet.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/data/names.h>
#include <maskwright/data/outline.h>
#include <maskwright/data/reading.h>

namespace maskwright {

Drawing::Drawing(std::string source, std::string image, cv::Size2d stated, Faults& faults)
    : sheet_{std::move(source), std::move(image)}, faults_(faults) {
  if (stated.width >= 1 && stated.height >= 1) {
    if (std::max(stated.width, stated.height) > kMaxCoordinate ||
        std::round(stated.width) * std::round(stated.height) > kMaxImagePixels) {
      fail(fmt::format("has width {} and height {}; the limits are {:.0f} a side and {} pixels",
                       stated.width, stated.height, kMaxCoordinate, kMaxImagePixels));
    }
    sheet_.size = stated;
  } else if (is_file(sheet_.image)) {
    const MappedFile file(sheet_.image, MappedFile::Access::kSparse);
    sheet_.size = probe_image(file.bytes(), sheet_.image).upright();
  }
}

std::string Drawing::place() const {
  const std::string record = record_ != nullptr ? fmt::format("{} {} of ", record_, number_) : "";
  return fmt::format("{}: {}image {}", sheet_.source, record, file_name_of(sheet_.image));
}

void Drawing::fail(const std::string& problem) const { refuse("{} {}", place(), problem); }

cv::Size Drawing::size() const {
  if (sheet_.size.empty()) fail("needs the image's size, but there is no file " + sheet_.image);
  return sheet_.size;
}

size_t Drawing::object_for(const ShapeLabel& label) {
  const std::string name = composed(trimmed(label.name));
  if (name.empty()) fail("has no class; give it one in the labelling tool");
  const auto [entry, fresh] = classes_.try_emplace(name, classes_.size());
  if (fresh) sheet_.classes.push_back(name);
  if (!label.group.empty()) {
    const auto [group, first] = groups_.try_emplace({entry->second, label.group}, parts_.size());
    if (!first) return group->second;
  }
  if (std::ssize(parts_) == kMaxObjectsPerImage) {
    fail(fmt::format("is past the limit of {} objects in an image", kMaxObjectsPerImage));
  }
  sheet_.objects.push_back({.box = {.width = kUnknown},
                            .area = kUnknown,
                            .category = entry->second,
                            .crowd = label.crowd});
  parts_.emplace_back();
  return parts_.size() - 1;
}

void Drawing::check(const Points& points) const {
  for (const cv::Point2d point : points) {
    if (std::abs(point.x) <= kMaxCoordinate && std::abs(point.y) <= kMaxCoordinate) continue;
    fail(fmt::format("has a point at {}, {}; the limit is {:.0f} pixels from 0", point.x, point.y,
                     kMaxCoordinate));
  }
}

void Drawing::polygon(const ShapeLabel& label, const Points& points) {
  check(points);
  if (points.size() < 3) {
    return faults_.warn("polygons of under 3 points",
                        "{} is a polygon of under 3 points, which is dropped", place());
  }
  Parts& parts = parts_[object_for(label)];
  parts.points += std::ssize(points);
  if (parts.points > kMaxPolygonPoints) {
    fail(fmt::format("has more than the limit of {} polygon points", kMaxPolygonPoints));
  }
  std::vector<float>& numbers = parts.polygons.emplace_back();
  numbers.reserve(2 * points.size());
  for (const cv::Point2d point : points) {
    numbers.insert(numbers.end(), {polygon_coordinate(point.x), polygon_coordinate(point.y)});
  }
}

void Drawing::mask(const ShapeLabel& label, Rle mask) {
  parts_[object_for(label)].masks.push_back(std::move(mask));
}

void Drawing::box(const ShapeLabel& label, const Box& box) {
  const Points corners = corners_of(box);
  check(corners);
  sheet_.objects[object_for(label)].box =
      box.width < 0 || box.height < 0 ? box_around(corners) : box;
}

void Drawing::line(const ShapeLabel& label, const Points& points) {
  const Box box = box_around(points);
  const double near = std::min(box.width, box.height) / 10;
  if (points.size() < 4 || cv::norm(points.front() - points.back()) > near) return skip("line");
  polygon(label, points);
}

void Drawing::skip(std::string_view kind) const {
  faults_.warn("shapes without an area",
               "{} is of the kind \"{}\", which has no area, and is left out", place(), kind);
}

Sheet Drawing::finish() {
  for (size_t i = 0; i < parts_.size(); ++i) {
    std::vector<Rle>& masks = parts_[i].masks;
    Outline& outline = sheet_.objects[i].outline;
    if (masks.empty()) {
      outline = append_outline(parts_[i].polygons, sheet_.outlines);
      continue;
    }
    for (const std::vector<float>& polygon : parts_[i].polygons) {
      masks.push_back(polygon_to_rle(polygon, size().height, size().width));
    }
    for (size_t gap = 1; gap < masks.size(); gap *= 2) {
      for (size_t k = 0; k + gap < masks.size(); k += 2 * gap) {
        masks[k] = merge(masks[k], masks[k + gap]);
      }
    }
    outline = append_outline(masks.front(), sheet_.outlines);
  }
  sheet_.objects.shrink_to_fit();
  sheet_.outlines.shrink_to_fit();
  return std::move(sheet_);
}

std::vector<Sheet> read_sheets(size_t count,
                               const std::function<std::optional<Sheet>(size_t)>& read,
                               Faults& faults) {
  std::vector<Sheet> sheets(count);
  parallel_for(count, [&](size_t i) {
    try {
      if (std::optional<Sheet> sheet = read(i)) sheets[i] = std::move(*sheet);
    } catch (const InputError& error) {
      faults.error("images with faulty labels", "{}", error.what());
    }
  });
  std::erase_if(sheets, [](const Sheet& sheet) { return sheet.source.empty(); });
  return sheets;
}

void warn_of_unlabelled(const std::vector<std::string>& images, const std::vector<Sheet>& sheets,
                        Faults& faults) {
  std::unordered_set<std::string_view> labelled;
  for (const Sheet& sheet : sheets) labelled.insert(file_name_of(sheet.image));
  for (const std::string& image : images) {
    if (labelled.contains(file_name_of(image))) continue;
    faults.warn("images without labels", "{}: has no label file and is left out", image);
  }
}

}  // namespace maskwright
