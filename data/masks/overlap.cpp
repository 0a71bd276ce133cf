#include <maskwright/data/masks/overlap.h>

namespace maskwright {

uint64_t shared_area(Runs a, Runs b) {
  if (a.size() < 2 || b.size() < 2) return 0;
  uint64_t shared = 0;
  size_t i = 1;  // The current run of each mask's object.
  size_t j = 1;
  int64_t start_a = a[0];
  int64_t start_b = b[0];
  while (true) {
    const int64_t end_a = start_a + a[i];
    const int64_t end_b = start_b + b[j];
    shared += std::max<int64_t>(0, std::min(end_a, end_b) - std::max(start_a, start_b));
    if (end_a < end_b) {
      if ((i += 2) >= a.size()) return shared;
      start_a = end_a + a[i - 1];
    } else {
      if ((j += 2) >= b.size()) return shared;
      start_b = end_b + b[j - 1];
    }
  }
}

double mask_iou(Runs found, Runs truth, bool crowd) {
  const uint64_t shared = shared_area(found, truth);
  if (shared == 0) return 0;
  const uint64_t either = runs_area(found) + (crowd ? 0 : runs_area(truth) - shared);
  return static_cast<double>(shared) / static_cast<double>(either);
}

}  // namespace maskwright
