#include <algorithm>
#include <vector>

#include <maskwright/core/ops/kernels/nms.h>

namespace maskwright::kernels {
namespace {

/// Kept boxes by their coordinates, so that the compiler compares many at once.
struct Bunch {
  static constexpr int kSize = 32;
  float x1[kSize] = {}, y1[kSize] = {}, x2[kSize] = {}, y2[kSize] = {};
  float area[kSize] = {};
  int32_t labels[kSize] = {};
  int size = 0;

  void add(const Box& box, int32_t label) {
    x1[size] = box.x1;
    y1[size] = box.y1;
    x2[size] = box.x2;
    y2[size] = box.y2;
    area[size] = box.area();
    labels[size++] = label;
  }

  [[nodiscard]] bool covers(const Box& box, int32_t label, float threshold) const {
    // An IoU is at most the share of the larger box that is covered.
    int likely[kSize];
    int any = 0;
    for (int j = 0; j < kSize; ++j) {
      const float width = std::max(std::min(x2[j], box.x2) - std::max(x1[j], box.x1), 0.0F);
      const float shared = width * (std::min(y2[j], box.y2) - std::max(y1[j], box.y1));
      any |= likely[j] = shared < 0.999F * threshold * std::max(area[j], box.area()) ? 0 : 1;
    }
    for (int j = 0; any != 0 && j < size; ++j) {
      if (likely[j] != 0 && labels[j] == label &&
          iou({x1[j], y1[j], x2[j], y2[j]}, box) > threshold)
        return true;
    }
    return false;
  }
};

}  // namespace

template <>
void run_cpu(const Nms& kernel) {
  parallel_for(kernel.lists, [&](int64_t list) {
    std::vector<Bunch> kept;
    int count = 0;
    for (int64_t i = list * kernel.length; i < (list + 1) * kernel.length; ++i) {
      if (kernel.scores[i] == kEmpty) continue;
      const auto covers = [&](const Bunch& bunch) {
        return bunch.covers(kernel.boxes[i], kernel.labels[i], kernel.threshold);
      };
      if (count >= kernel.enough || std::ranges::any_of(kept, covers)) {
        kernel.scores[i] = kEmpty;
        continue;
      }
      if (count++ % Bunch::kSize == 0) kept.emplace_back();
      kept.back().add(kernel.boxes[i], kernel.labels[i]);
    }
  });
}

}  // namespace maskwright::kernels
