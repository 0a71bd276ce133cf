#include <algorithm>
#include <cmath>
#include <numeric>

#include <maskwright/core/threads.h>
#include <maskwright/data/check/objects.h>
#include <maskwright/data/masks/overlap.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/data/outline.h>

namespace maskwright {
namespace {

// A box's edge may miss its mask's by so many pixels, plus this share of the side.
constexpr double kEdgePixels = 2;
constexpr double kEdgeShare = 0.15;
constexpr double kAreaFactor = 2;
// Two outlines of one object by hand overlap more than this, and two objects hardly ever do.
constexpr double kTwiceIou = 0.85;
constexpr double kTwiceBoxIou = 0.75;
constexpr double kTwiceIouOfBoxesAlone = 0.95;
constexpr size_t kMostRivals = 1000;  // That one object is compared with.

/// Of a mask, without drawing it.
struct Extent {
  Box box;
  double area = 0;  // Off for parts that cross themselves or each other.
};

Extent extent_of(const Dataset& dataset, const Object& object) {
  if (object.outline.kind == MaskKind::kNone)
    return {object.box, object.box.width * object.box.height};
  if (object.outline.kind == MaskKind::kRuns) {
    const Runs runs = words_of(object.outline, dataset.outlines);
    return {runs_box(runs, object.outline.height), static_cast<double>(runs_area(runs))};
  }
  cv::Point2d low(HUGE_VAL, HUGE_VAL);
  cv::Point2d high = -low;
  double area = 0;
  for (const std::vector<float>& part : polygons_of(object.outline, dataset.outlines)) {
    double twice = 0;
    for (size_t i = 0, before = part.size() - 2; i < part.size(); before = i, i += 2) {
      const cv::Point2d point(part[i], part[i + 1]);
      low = {std::min(low.x, point.x), std::min(low.y, point.y)};
      high = {std::max(high.x, point.x), std::max(high.y, point.y)};
      twice += point.cross({part[before], part[before + 1]});
    }
    area += std::abs(twice) / 2;
  }
  return {{low.x, low.y, high.x - low.x, high.y - low.y}, area};
}

Box clipped(const Box& box, const ImageRecord& image) {
  const cv::Rect2d inside =
      cv::Rect2d(box.x, box.y, box.width, box.height) & cv::Rect2d(0, 0, image.width, image.height);
  return {inside.x, inside.y, inside.width, inside.height};
}

bool edges_agree(const Box& a, const Box& b) {
  const auto agree = [](double start, double side, double other_start, double other_side) {
    const double room = kEdgePixels + kEdgeShare * std::max(side, other_side);
    return std::abs(start - other_start) <= room &&
           std::abs(start + side - other_start - other_side) <= room;
  };
  return agree(a.x, a.width, b.x, b.width) && agree(a.y, a.height, b.y, b.height);
}

std::string text_of(const Box& box) {
  return fmt::format("[{:g}, {:g}, {:g}, {:g}]", box.x, box.y, box.width, box.height);
}

std::string place_of(const Dataset& dataset, const Object& object) {
  const ImageRecord& image = dataset.images[object.image];
  return fmt::format("{}: in image {}, the \"{}\" at {}", dataset.name,
                     image.name.empty() ? image.id.text : image.name,
                     dataset.classes[object.category].name, text_of(object.box));
}

/// The mistake that would explain a box and a mask that disagree, if it is a common one.
std::string_view likely_cause(const Object& object, const Box& mask) {
  const auto [x, y, width, height] = object.box;
  if (mask.x + mask.width <= 1 && mask.y + mask.height <= 1)
    return "; is the mask scaled from 0 to 1? It must be in pixels";
  if (x + width <= 2 && y + height <= 2)
    return "; is the box scaled from 0 to 1? It must be in pixels";
  if (edges_agree({x, y, width - x, height - y}, mask))
    return "; is the box two corners? It must be x, y, width, height";
  if (edges_agree({x - width / 2, y - height / 2, width, height}, mask))
    return "; does the box start at its centre? It must start at its top left";
  if (object.outline.kind == MaskKind::kRuns)
    return "; do the runs go along rows? They must go down columns";
  return edges_agree({y, x, height, width}, mask) ? "; are x and y swapped?" : "";
}

/// Whether the area fits.
bool check_area(const Dataset& dataset, const Object& object, const Extent& mask, Faults& faults) {
  // Rounding moves an outline by up to half a pixel.
  const double room = mask.box.width + mask.box.height + 1;
  const bool has_mask = object.outline.kind != MaskKind::kNone;
  const auto fits = [&](double area) {
    if (object.area <= 0) return area < 1;
    return object.area <= kAreaFactor * area + room &&
           (area <= kAreaFactor * object.area + room || (!has_mask && object.area > 1));
  };
  double area = mask.area;
  if (fits(area)) return true;
  if (object.outline.kind == MaskKind::kPolygons) {
    const ImageRecord& image = dataset.images[object.image];
    const auto side = [](int known, double end) {
      return known > 0 ? known : static_cast<int>(std::clamp(end + 2, 1.0, 32768.0));
    };
    area = static_cast<double>(
        runs_area(outline_to_rle(object.outline, dataset.outlines,
                                 side(image.height, mask.box.y + mask.box.height),
                                 side(image.width, mask.box.x + mask.box.width))
                      .counts));
    if (fits(area)) return true;
  }
  faults.warn("areas that disagree with their objects",
              "{} has the area {:g}, but its {} covers {:.0f} pixels; APs, APm and APl go by the "
              "stated area, so mend it or leave it out",
              place_of(dataset, object), object.area, has_mask ? "mask" : "box", area);
  return false;
}

/// One fault an object, since the first explains the others.
void check_object(const Dataset& dataset, const Object& object, Faults& faults,
                  std::vector<ObjectFault>& found) {
  const ImageRecord& image = dataset.images[object.image];
  const Extent mask = extent_of(dataset, object);
  const Box inside = clipped(mask.box, image);
  if (!edges_agree(object.box, mask.box) && !edges_agree(clipped(object.box, image), inside)) {
    faults.warn("boxes that disagree with their masks", "{} has its mask at {}{}",
                place_of(dataset, object), text_of(mask.box), likely_cause(object, mask.box));
    found.push_back({&object, "box and mask disagree"});
  } else if (4 * inside.width * inside.height < mask.box.width * mask.box.height) {
    faults.warn("objects outside their image",
                "{} lies {} outside the image, which is {}x{}; was it labelled at another size?",
                place_of(dataset, object), inside.width > 0 ? "mostly" : "wholly", image.width,
                image.height);
    found.push_back({&object, "outside the image"});
  } else if (!check_area(dataset, object, mask, faults)) {
    found.push_back({&object, "wrong area"});
  }
}

void find_twice_labelled(const Dataset& dataset, const ImageRecord& image, Faults& faults,
                         std::vector<ObjectFault>& found) {
  const std::span<const Object> objects = dataset.objects_of(image);
  std::vector<size_t> order(objects.size());
  std::iota(order.begin(), order.end(), size_t{0});
  std::erase_if(order, [&](size_t i) { return objects[i].crowd; });
  std::ranges::stable_sort(order, {},
                           [&](size_t i) { return std::pair(objects[i].box.x, objects[i].box.y); });

  std::vector<Rle> masks(objects.size());
  const auto runs_of = [&](size_t i) -> Runs {
    if (masks[i].counts.empty()) masks[i] = dataset.rle_of(objects[i]);
    return masks[i].counts;
  };
  const auto are_one = [&](size_t a, size_t b) {
    const double iou = box_iou(objects[a].box, objects[b].box);
    if (objects[a].outline.kind == MaskKind::kNone || objects[b].outline.kind == MaskKind::kNone)
      return iou >= kTwiceIouOfBoxesAlone;
    return iou >= kTwiceBoxIou && mask_iou(runs_of(a), runs_of(b)) >= kTwiceIou;
  };
  for (size_t at = 0; at < order.size(); ++at) {
    const Object& object = objects[order[at]];
    const double reach = object.box.x + (1 - kTwiceBoxIou) * object.box.width;
    const size_t end = std::min(order.size(), at + kMostRivals);
    for (size_t next = at + 1; next < end && objects[order[next]].box.x <= reach; ++next) {
      if (!are_one(order[at], order[next])) continue;
      const int32_t other = objects[order[next]].category;
      if (other == object.category) {
        faults.warn("objects labelled twice",
                    "{} is labelled twice; a model finds it once, so the other counts as missed",
                    place_of(dataset, object));
      } else {
        faults.warn("objects labelled twice, as two classes",
                    "{} is labelled twice, the second time as \"{}\"", place_of(dataset, object),
                    dataset.classes[other].name);
      }
      found.push_back({&object, "labelled twice"});
      break;
    }
    masks[order[at]] = {};
  }
}

std::vector<ObjectFault> check_all(const Dataset& dataset, Faults& faults) {
  std::vector<std::vector<ObjectFault>> found(dataset.images.size());
  parallel_for(dataset.images.size(), [&](size_t i) {
    const ImageRecord& image = dataset.images[i];
    for (const Object& object : dataset.objects_of(image))
      check_object(dataset, object, faults, found[i]);
    if (image.object_count > 1) find_twice_labelled(dataset, image, faults, found[i]);
  });
  std::vector<ObjectFault> all;
  for (const auto& part : found) all.insert(all.end(), part.begin(), part.end());
  return all;
}

}  // namespace

void check_objects(const Dataset& dataset, Faults& faults) { check_all(dataset, faults); }

std::vector<ObjectFault> faulty_objects(const Dataset& dataset) {
  Faults said_already;
  return check_all(dataset, said_already);
}

void check_areas(const Dataset& dataset, Faults& faults) {
  parallel_for(dataset.images.size(), [&](size_t i) {
    for (const Object& object : dataset.objects_of(dataset.images[i]))
      check_area(dataset, object, extent_of(dataset, object), faults);
  });
}

}  // namespace maskwright
