#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include <maskwright/data/loading/canvases.h>

namespace maskwright {
namespace {

constexpr size_t kMaxCanvases = 4;
// Each canvas costs a CUDA graph and cuDNN's planning, so it must save this share of all pixels.
constexpr double kMinSaving = 0.02;

using Canvases = std::vector<cv::Size>;  // The first holds every image.
using Histogram = std::map<std::pair<int, int>, int>;

size_t best_fit(const Canvases& canvases, cv::Size need) {
  size_t best = 0;
  for (size_t i = 1; i < canvases.size(); ++i) {
    const cv::Size& canvas = canvases[i];
    if (canvas.width >= need.width && canvas.height >= need.height &&
        canvas.area() < canvases[best].area())
      best = i;
  }
  return best;
}

/// A first bucket too small for a batch takes images from the fullest. Returns whence and how many.
std::pair<size_t, int> top_up(const std::vector<int>& counts, int min_images) {
  const size_t fullest = std::ranges::max_element(counts) - counts.begin();
  return {fullest, counts[0] == 0 || fullest == 0 ? 0 : std::max(min_images - counts[0], 0)};
}

double padded_pixels(const Canvases& canvases, const Histogram& needs, int min_images) {
  std::vector<int> counts(canvases.size());
  for (const auto& [need, count] : needs)
    counts[best_fit(canvases, {need.first, need.second})] += count;
  const auto [donor, moved] = top_up(counts, min_images);
  counts[0] += moved;
  counts[donor] -= moved;
  double pixels = 0;
  for (size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] < min_images && (i > 0 || counts[i] > 0))
      return std::numeric_limits<double>::max();
    pixels += static_cast<double>(counts[i]) * canvases[i].area();
  }
  return pixels;
}

Canvases choose_canvases(const Histogram& needs, int min_images) {
  std::set<int> widths;
  std::set<int> heights;
  for (const auto& entry : needs) {
    widths.insert(entry.first.first);
    heights.insert(entry.first.second);
  }
  Canvases chosen{{*widths.rbegin(), *heights.rbegin()}};
  double pixels = padded_pixels(chosen, needs, min_images);
  while (chosen.size() < kMaxCanvases) {
    // Adds the best canvas, then chooses each earlier one again beside it.
    Canvases best = chosen;
    best.push_back(chosen[0]);
    double best_pixels = pixels;
    for (size_t slot = best.size() - 1; slot > 0; --slot) {
      Canvases trial = best;
      for (const int width : widths) {
        for (const int height : heights) {
          trial[slot] = {width, height};
          const double trial_pixels = padded_pixels(trial, needs, min_images);
          if (trial_pixels >= best_pixels) continue;
          best = trial;
          best_pixels = trial_pixels;
        }
      }
    }
    if (best_pixels >= pixels * (1 - kMinSaving)) break;
    chosen = best;
    pixels = best_pixels;
  }
  return chosen;
}

}  // namespace

std::vector<Bucket> choose_buckets(const std::vector<cv::Size>& needs, int min_images) {
  Histogram histogram;
  for (const cv::Size& need : needs) ++histogram[{need.width, need.height}];
  const Canvases canvases = choose_canvases(histogram, min_images);

  std::vector<Bucket> buckets;
  for (const cv::Size& canvas : canvases) buckets.push_back({canvas});
  std::vector<int> counts(canvases.size());
  for (size_t i = 0; i < needs.size(); ++i) {
    const size_t fit = best_fit(canvases, needs[i]);
    buckets[fit].images.push_back(static_cast<int>(i));
    ++counts[fit];
  }
  const auto [donor, moved] = top_up(counts, min_images);
  for (int i = 0; i < moved; ++i) {
    buckets[0].images.push_back(buckets[donor].images.back());
    buckets[donor].images.pop_back();
  }
  std::erase_if(buckets, [](const Bucket& bucket) { return bucket.images.empty(); });
  std::ranges::sort(buckets, std::greater(), [](const Bucket& bucket) {
    return std::pair(bucket.canvas.area(), bucket.canvas.width);
  });
  return buckets;
}

}  // namespace maskwright
