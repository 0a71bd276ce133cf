#include <maskwright/data/masks/overlap.h>

namespace maskwright {
namespace {

/// A mask's runs of object, one at a time. It has at least one.
struct Walk {
  Runs runs;
  size_t index = 1;
  int64_t start = runs[0];
  int64_t end = start + runs[1];

  /// False after the last.
  bool next() {
    if ((index += 2) >= runs.size()) return false;
    start = end + runs[index - 1];
    end = start + runs[index];
    return true;
  }
};

}  // namespace

uint64_t shared_area(Runs first, Runs second, int64_t most_outside) {
  if (first.size() < 2 || second.size() < 2) return 0;
  Walk a{first};
  Walk b{second};
  while (b.end <= a.start) {
    if (!b.next()) return 0;
  }
  int64_t shared = 0;
  int64_t passed = 0;
  while (true) {
    shared += std::max<int64_t>(0, std::min(a.end, b.end) - std::max(a.start, b.start));
    if (a.end < b.end) {
      passed += a.end - a.start;
      if (passed - shared > most_outside) return 0;
      if (!a.next()) return shared;
    } else if (!b.next()) {
      return shared;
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
