#include <algorithm>
#include <cmath>
#include <vector>

#include <maskwright/runtime/paste.h>

namespace maskwright {
namespace {

/// Probabilities less one half, column by column, with a border of no object: [side + 2, side + 2].
std::vector<float> margins_of(std::span<const float> logits, int side) {
  const size_t padded = side + 2;
  std::vector<float> margins(padded * padded, -0.5F);
  for (int y = 0; y < side; ++y) {
    for (int x = 0; x < side; ++x) {
      const float logit = logits[y * side + x];
      if (!std::isnan(logit)) margins[(x + 1) * padded + y + 1] = 1 / (1 + std::exp(-logit)) - 0.5F;
    }
  }
  return margins;
}

int clamp_to(double value, int size) {
  return static_cast<int>(std::clamp<double>(value, 0, size));
}

}  // namespace

Rle paste_mask(std::span<const float> logits, int side, const Box& box, cv::Size image) {
  const std::vector<float> margins = margins_of(logits, side);
  const int padded = side + 2;
  std::vector<float> column(padded);
  Rle rle{image.height, image.width, {}};
  uint32_t written = 0;
  const auto add_run = [&](uint32_t start, uint32_t end) {
    if (start == written && !rle.counts.empty()) {
      rle.counts.back() += end - start;
    } else {
      rle.counts.insert(rle.counts.end(), {start - written, end - start});
    }
    written = end;
  };
  // Down a column the probability is linear between cells, so we solve for where it is one half.
  const auto crossing_row = [&](int cell) {
    const double along = column[cell - 1] / (column[cell - 1] - column[cell]);
    return box.y + (cell - 1.5 + along) * box.height / side - 0.5;
  };

  const int end_x = box.width > 0 ? clamp_to(std::ceil(box.x + box.width - 0.5), image.width) : 0;
  for (int x = clamp_to(std::ceil(box.x - 0.5), image.width); x < end_x; ++x) {
    const double at = std::clamp((x + 0.5 - box.x) / box.width * side + 0.5, 0.5, side + 0.5);
    const auto weight = static_cast<float>(at - std::floor(at));
    const float* left = &margins[static_cast<size_t>(at) * padded];
    const float* right = left + padded;
    for (int cell = 0; cell < padded; ++cell)
      column[cell] = left[cell] + weight * (right[cell] - left[cell]);

    const uint32_t origin = static_cast<uint32_t>(x) * image.height;
    for (int cell = 1; cell <= side; ++cell) {
      if (column[cell] <= 0) continue;
      const int top = clamp_to(std::floor(crossing_row(cell)) + 1, image.height);
      while (column[cell] > 0) ++cell;  // The border ends it.
      const int bottom = clamp_to(std::ceil(crossing_row(cell)), image.height);
      if (top < bottom) add_run(origin + top, origin + bottom);
    }
  }
  const auto pixels = static_cast<uint32_t>(image.area());
  if (written < pixels) rle.counts.push_back(pixels - written);
  return rle;
}

}  // namespace maskwright
