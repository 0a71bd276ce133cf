#include <algorithm>
#include <atomic>
#include <cmath>

#include <maskwright/core/limits.h>
#include <maskwright/core/log.h>
#include <maskwright/data/masks/runs.h>
#include <maskwright/runtime/paste.h>
#include <maskwright/runtime/views.h>

namespace maskwright {
namespace {

/// Tiles along one side, evenly spread and flush with both ends.
struct Stretch {
  cv::Range window;
  cv::Range core;
};

std::vector<Stretch> cut_side(int length, int tile, double overlap) {
  if (length <= tile) return {{{0, length}, {0, length}}};
  const double stride = std::max(1.0, std::floor(tile * (1 - overlap)));
  const auto steps = static_cast<int64_t>(std::ceil((length - tile) / stride));
  std::vector<Stretch> stretches;
  for (int64_t i = 0; i <= steps; ++i) {
    const auto start = static_cast<int>((length - tile) * i / steps);
    Stretch next{{start, start + tile}, {0, length}};
    if (i > 0)
      next.core.start = stretches.back().core.end = (start + stretches.back().window.end) / 2;
    stretches.push_back(next);
  }
  return stretches;
}

cv::Rect rect_of(cv::Range x, cv::Range y) { return {x.start, y.start, x.size(), y.size()}; }

void hint_at_tiles(const Placement& placement, const Spec& spec) {
  constexpr double kMuchSmaller = 3;
  static std::atomic<bool> told = false;
  const double scale = std::sqrt(placement.scale_x() * placement.scale_y());
  const std::optional<double> trained = spec.data.trained_scale;
  if (scale * kMuchSmaller > std::min(trained.value_or(0.5), 1.0) || told.exchange(true)) return;
  log_warning(
      "an image of {}x{} is shrunk to {:.3g}% of its width{}; if its objects get too small, "
      "data.tiles.enabled=true runs on tiles",
      placement.image.width, placement.image.height, 100 * scale,
      trained ? fmt::format(", where the model trained at {:.3g}%", 100 * *trained) : "");
}

double rounded(double value, double steps) { return std::round(value * steps) / steps; }

}  // namespace

std::vector<InputView> views_of(cv::Size image, const Spec& spec) {
  const cv::Size input = input_size(spec);
  const TileSpec& tiles = spec.data.tiles;
  if (!tiles.enabled) {
    const Placement placement = fit_image(image, input, input_fit(spec));
    hint_at_tiles(placement, spec);
    const cv::Rect whole({}, placement.area.size());
    return {{placement, whole, whole}};
  }
  const double width = std::max(1.0, std::round(image.width * tiles.scale));
  const double height = std::max(1.0, std::round(image.height * tiles.scale));
  if (width * height > kMaxImagePixels) {
    refuse("data.tiles.scale {} makes an image of {}x{} larger than the limit of {} pixels",
           tiles.scale, image.width, image.height, kMaxImagePixels);
  }
  const cv::Size resized(static_cast<int>(width), static_cast<int>(height));
  std::vector<InputView> views;
  for (const Stretch& y : cut_side(resized.height, input.height, tiles.overlap)) {
    for (const Stretch& x : cut_side(resized.width, input.width, tiles.overlap)) {
      const cv::Rect window = rect_of(x.window, y.window);
      views.push_back({{image, {-window.tl(), resized}}, window, rect_of(x.core, y.core)});
    }
  }
  return views;
}

cv::Rect2d shown_by(const InputView& view) {
  const Placement& placement = view.placement;
  const cv::Point corner = placement.area.tl();
  return cv::Rect2d(placement.to_image(view.window.tl() + corner),
                    placement.to_image(view.window.br() + corner)) &
         cv::Rect2d({}, cv::Size2d(placement.image));
}

void set_box(Detection& detection, const cv::Rect2d& box) {
  const double x = rounded(box.x, 100);
  const double y = rounded(box.y, 100);
  detection.box = {x, y, rounded(box.br().x - x, 100), rounded(box.br().y - y, 100)};
  detection.area = detection.box.width * detection.box.height;
}

Detections detections_of(const Arrays& outputs, int64_t n, const InputView& view) {
  const int64_t slots = outputs.at("scores").shape[1];
  const auto scores = outputs.at("scores").as<const float>();
  const auto labels = outputs.at("labels").as<const int32_t>();
  const auto boxes = outputs.at("boxes").as<const float>();
  const auto masks = outputs.find("masks");
  const Placement& placement = view.placement;
  const cv::Rect2d shown = shown_by(view);

  Detections found;
  for (int64_t i = n * slots; i < (n + 1) * slots; ++i) {
    const float* corners = &boxes[4 * i];
    const bool finite =
        std::isfinite(scores[i] + corners[0] + corners[1] + corners[2] + corners[3]);
    if (labels[i] <= 0 || !finite || corners[2] <= corners[0] || corners[3] <= corners[1]) continue;
    const cv::Rect2d box(placement.to_image({corners[0], corners[1]}),
                         placement.to_image({corners[2], corners[3]}));
    Detection detection{.score = rounded(scores[i], 1e8), .category = labels[i] - 1};
    set_box(detection, box & shown);
    if (detection.box.width <= 0 || detection.box.height <= 0) continue;
    if (masks != outputs.end()) {
      // The logits lie over the box as the model gave it, which may reach into the padding.
      const int64_t side = masks->second.shape[2];
      const auto logits = masks->second.as<const float>().subspan(i * side * side, side * side);
      const Box whole{box.x, box.y, box.width, box.height};
      detection.mask =
          compress_runs(paste_mask(logits, static_cast<int>(side), whole, placement.image).counts);
    }
    for (const auto& [name, array] : outputs) {
      if (name == "boxes" || name == "scores" || name == "labels" || name == "masks") continue;
      const size_t length = array.size() / scores.size();
      const auto numbers = array.as<const float>().subspan(i * length, length);
      detection.extras[name] = {numbers.begin(), numbers.end()};
    }
    found.push_back(std::move(detection));
  }
  // A head may have changed the scores since the slots were filled.
  std::stable_sort(found.begin(), found.end(),
                   [](const Detection& a, const Detection& b) { return a.score > b.score; });
  return found;
}

cv::Mat labels_of(const Arrays& outputs, int64_t n, const InputView& view) {
  return image_view(outputs.at("labels"), n)(view.core + view.placement.area.tl()).clone();
}

cv::Mat merge_views(const std::vector<InputView>& views, const std::vector<cv::Mat>& labels) {
  const Placement& placement = views.front().placement;
  cv::Mat resized(placement.area.size(), CV_8UC1);
  for (size_t i = 0; i < views.size(); ++i) labels[i].copyTo(resized(views[i].core));
  if (resized.size() == placement.image) return resized;
  cv::Mat own(placement.image, CV_8UC1);
  place_image(resized, {resized.size(), {{}, own.size()}}, Interpolation::kNearest, own);
  return own;
}

}  // namespace maskwright
