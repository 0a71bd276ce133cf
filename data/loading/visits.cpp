#include <algorithm>
#include <cmath>

#include <maskwright/data/image/pixels.h>
#include <maskwright/data/loader.h>
#include <maskwright/data/loading/visits.h>

namespace maskwright {
namespace {

constexpr int kLeastLanes = 8;  // If they fit.
constexpr double kLeastTilesAnImage = 4;
// Short visits show a run many images; long ones spread an image's decoding over many tiles.
constexpr int64_t kShortVisit = 64;
constexpr int64_t kMostVisitsAPass = 16;

struct Visit {
  int image = 0;
  int64_t tiles = 0;
};

}  // namespace

size_t decoded_bytes(const Spec& spec, const ImageRecord& image, bool with_labels) {
  return static_cast<size_t>(image.size().area()) *
         (CV_ELEM_SIZE(pixel_type(spec)) + (with_labels ? 1 : 0));
}

double tiles_in(const ImageRecord& image, const Spec& spec) {
  const cv::Size tile = input_size(spec);
  const double scale = spec.data.tiles.scale;
  return std::max(1.0, image.width * scale / tile.width) *
         std::max(1.0, image.height * scale / tile.height);
}

int count_open_images(const Spec& spec, const Dataset& dataset, int global_batch) {
  if (!spec.data.tiles.enabled) return 0;
  const auto budget = static_cast<double>(LoaderOptions().cache_bytes);
  double bytes = 0;
  double tiles = 0;
  double tile_bytes = 0;
  for (const ImageRecord& image : dataset.images) {
    const auto own = static_cast<double>(decoded_bytes(spec, image, false));
    bytes += own;
    tiles += tiles_in(image, spec);
    tile_bytes += own * tiles_in(image, spec);
  }
  if (bytes <= budget || tiles < kLeastTilesAnImage * static_cast<double>(dataset.images.size())) {
    return 0;
  }
  const double fitting = budget / (tile_bytes / tiles);
  return static_cast<int>(std::clamp<double>(fitting, 2, std::max(global_batch, kLeastLanes)));
}

std::vector<int> order_by_visits(const std::vector<int>& samples, int lanes, Random& random) {
  std::vector<Visit> visits;
  for (auto run = samples.begin(); run != samples.end();) {
    const auto end = std::find_if(run, samples.end(), [&](int image) { return image != *run; });
    const int64_t tiles = end - run;
    const int64_t count = std::clamp<int64_t>(tiles / kShortVisit, 1, kMostVisitsAPass);
    for (int64_t i = 0; i < count; ++i) visits.push_back({*run, (tiles + i) / count});
    run = end;
  }
  for (size_t i = visits.size(); i > 1; --i) std::swap(visits[i - 1], visits[random.below(i)]);

  // The first visits are cut to different lengths, so that the lanes do not all move on at once.
  std::vector<Visit> open;
  std::vector<Visit> rests;
  for (; std::ssize(open) < lanes && !visits.empty(); visits.pop_back()) {
    const auto [image, tiles] = visits.back();
    open.push_back({image, tiles - tiles * std::ssize(open) / lanes});
    if (open.back().tiles < tiles) rests.push_back({image, tiles - open.back().tiles});
  }
  visits.insert(visits.begin(), rests.begin(), rests.end());

  std::vector<int> order;
  while (!open.empty()) {
    for (Visit& visit : open) {
      order.push_back(visit.image);
      if (--visit.tiles > 0 || visits.empty()) continue;
      visit = visits.back();
      visits.pop_back();
    }
    std::erase_if(open, [](const Visit& visit) { return visit.tiles == 0; });
  }
  return order;
}

int64_t most_in_a_tile(const Spec& spec, const Dataset& dataset, const ImageRecord& image,
                       const std::vector<int64_t>& weights) {
  constexpr double kStepsATile = 8;
  constexpr double kMostSteps = 512;
  const double scale =
      spec.data.tiles.scale * (spec.data.augment.scale ? (*spec.data.augment.scale)[0] : 1);
  // The places of a tile's corner lie on a grid. Each object adds to those from which it shows.
  struct Axis {
    double reach, step;
    int cells;
    [[nodiscard]] int cell(double place) const {
      return static_cast<int>(std::clamp(place / step, 0.0, cells - 1.0));
    }
  };
  const auto axis = [&](int length, int tile) {
    const double reach = (tile + 1) * length / std::max(length * scale - 1, 1.0);
    const double step = std::max(reach / kStepsATile, length / kMostSteps);
    return Axis{reach, step, static_cast<int>(length / step) + 1};
  };
  const Axis x = axis(image.width, input_size(spec).width);
  const Axis y = axis(image.height, input_size(spec).height);
  cv::Mat_<double> sums(y.cells + 1, x.cells + 1, 0.0);
  auto weight = weights.begin();
  for (const Object& object : dataset.objects_of(image)) {
    const Box& box = object.box;
    const auto amount = static_cast<double>(*weight++);
    for (const auto& [row, sign] :
         {std::pair(y.cell(box.y - y.reach), 1), {y.cell(box.y + box.height) + 1, -1}}) {
      sums(row, x.cell(box.x - x.reach)) += sign * amount;
      sums(row, x.cell(box.x + box.width) + 1) -= sign * amount;
    }
  }
  double most = 0;
  std::vector<double> columns(x.cells);
  for (int row = 0; row < y.cells; ++row) {
    double sum = 0;
    for (int column = 0; column < x.cells; ++column) {
      columns[column] += sum += sums(row, column);
      most = std::max(most, columns[column]);
    }
  }
  return std::llround(most);
}

}  // namespace maskwright
