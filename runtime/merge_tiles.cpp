#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include <maskwright/data/masks/runs.h>
#include <maskwright/runtime/views.h>

// Two tiles show one object if their detections agree where both tiles look. Plain NMS would not
// do: the two halves of a large object hardly overlap.
namespace maskwright {
namespace {

constexpr double kMinAgreement = 0.5;
constexpr double kWholeIou = 0.8;  // With all parts together, for one part to stand for the object.
constexpr double kEdge = 4;        // Input pixels within which a box touches its tile's edge.

using Rect = cv::Rect2d;

double iou(const Rect& a, const Rect& b) {
  const double shared = (a & b).area();
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

Rect grown(const Rect& rect, double by) {
  return {rect.x - by, rect.y - by, rect.width + 2 * by, rect.height + 2 * by};
}

struct Part {
  Detection detection;
  Rect box;
  size_t tile = 0;
};

struct Link {
  double strength = 0;
  size_t a = 0;
  size_t b = 0;
};

class TileMerger {
 public:
  TileMerger(const std::vector<InputView>& views, std::vector<Detections> found)
      : image_(views.front().placement.image), edge_(kEdge / views.front().placement.scale_x()) {
    for (size_t tile = 0; tile < views.size(); ++tile) {
      tiles_.push_back(shown_by(views[tile]));
      starts_.push_back(parts_.size());
      for (Detection& detection : found[tile]) {
        const Box box = detection.box;
        parts_.push_back({std::move(detection), {box.x, box.y, box.width, box.height}, tile});
      }
    }
    starts_.push_back(parts_.size());
  }

  [[nodiscard]] Detections merge() const {
    Detections merged;
    for (const std::vector<size_t>& group : group_parts()) {
      if (group.empty() || (group.size() == 1 && is_stray(parts_[group.front()]))) continue;
      merged.push_back(join(group));
    }
    return merged;
  }

 private:
  /// Whether a box keeps clear of those edges of a tile that cut through the image.
  [[nodiscard]] bool is_whole(const Rect& box, const Rect& tile) const {
    const Rect reach = grown(box, edge_) & Rect({}, cv::Size2d(image_));
    return (reach & tile).area() >= reach.area() * (1 - 1e-9);
  }

  /// A cut-off part that another tile had in full view, and did not confirm.
  [[nodiscard]] bool is_stray(const Part& part) const {
    return !is_whole(part.box, tiles_[part.tile]) &&
           std::ranges::any_of(tiles_, [&](const Rect& tile) { return is_whole(part.box, tile); });
  }

  [[nodiscard]] double agreement(const Part& a, const Part& b) const {
    const Rect shared = tiles_[a.tile] & tiles_[b.tile];
    if (std::min(shared.width, shared.height) < 2 * edge_) {
      // The tiles only abut, so all we can compare is where the parts meet the seam.
      const Rect seam = grown(tiles_[a.tile], edge_) & grown(tiles_[b.tile], edge_);
      return iou(grown(a.box, 2 * edge_) & seam, grown(b.box, 2 * edge_) & seam);
    }
    if ((a.box & b.box).empty()) return 0;
    const double of_boxes = iou(a.box & shared, b.box & shared);
    if (a.detection.mask.empty()) return of_boxes;
    const cv::Rect window = cv::Rect((a.box | b.box) & shared) & cv::Rect({}, image_);
    if (window.empty()) return of_boxes;
    const cv::Mat in_a = rle_to_bitmap(rle_of(a.detection, image_), window);
    const cv::Mat in_b = rle_to_bitmap(rle_of(b.detection, image_), window);
    const int either = cv::countNonZero(in_a | in_b);
    return either == 0 ? of_boxes : static_cast<double>(cv::countNonZero(in_a & in_b)) / either;
  }

  void link_tiles(size_t first, size_t second, std::vector<Link>& links) const {
    for (size_t a = starts_[first]; a < starts_[first + 1]; ++a) {
      for (size_t b = starts_[second]; b < starts_[second + 1]; ++b) {
        const Detection& one = parts_[a].detection;
        const Detection& other = parts_[b].detection;
        if (one.category != other.category) continue;
        const double value = agreement(parts_[a], parts_[b]);
        if (value >= kMinAgreement)
          links.push_back({value * std::sqrt(one.score * other.score), a, b});
      }
    }
  }

  /// Strongest links first. What the model told apart within one tile stays apart.
  [[nodiscard]] std::vector<std::vector<size_t>> group_parts() const {
    std::vector<Link> links;
    for (size_t first = 0; first < tiles_.size(); ++first) {
      for (size_t second = first + 1; second < tiles_.size(); ++second) {
        if (!(grown(tiles_[first], edge_) & tiles_[second]).empty())
          link_tiles(first, second, links);
      }
    }
    std::ranges::stable_sort(links, std::greater(), &Link::strength);

    std::vector<size_t> group_of(parts_.size());
    std::iota(group_of.begin(), group_of.end(), 0);
    std::vector<std::vector<size_t>> groups;
    for (const size_t part : group_of) groups.push_back({part});
    const auto tile_of = [&](size_t part) { return parts_[part].tile; };
    for (const Link& link : links) {
      std::vector<size_t>& into = groups[group_of[link.a]];
      std::vector<size_t>& from = groups[group_of[link.b]];
      if (std::ranges::find_first_of(into, from, {}, tile_of, tile_of) != into.end()) continue;
      for (const size_t part : from) group_of[part] = group_of[link.a];
      into.insert(into.end(), from.begin(), from.end());
      from.clear();
    }
    return groups;
  }

  /// The best view of the whole object if there is one, or else the union of its parts.
  [[nodiscard]] Detection join(std::vector<size_t> group) const {
    std::ranges::stable_sort(group, std::greater(),
                             [&](size_t i) { return parts_[i].detection.score; });
    Detection joined = parts_[group.front()].detection;
    Rect all;
    for (const size_t i : group) all |= parts_[i].box;
    for (const size_t i : group) {
      const Part& part = parts_[i];
      if (!is_whole(part.box, tiles_[part.tile]) || iou(part.box, all) < kWholeIou) continue;
      set_box(joined, part.box);
      joined.mask = part.detection.mask;
      return joined;
    }
    set_box(joined, all);
    if (joined.mask.empty()) return joined;
    Rle mask = rle_of({}, image_);
    for (const size_t i : group)
      mask = maskwright::merge(mask, rle_of(parts_[i].detection, image_));
    joined.mask = compress_runs(mask.counts);
    return joined;
  }

  cv::Size image_;
  double edge_;  // In the image's pixels, as all rectangles here are.
  std::vector<Rect> tiles_;
  std::vector<Part> parts_;
  std::vector<size_t> starts_;  // Of each tile's parts.
};

}  // namespace

Detections merge_views(const std::vector<InputView>& views, std::vector<Detections> found) {
  Detections merged =
      views.size() == 1 ? std::move(found.front()) : TileMerger(views, std::move(found)).merge();
  std::ranges::stable_sort(merged, std::greater(), &Detection::score);
  return merged;
}

}  // namespace maskwright
