#include <algorithm>
#include <vector>

#include <maskwright/core/ops/kernels/nms.h>

namespace maskwright::kernels {

template <>
void run_cpu(const Nms& kernel) {
  parallel_for(kernel.lists, [&](int64_t list) {
    std::vector<int64_t> kept;
    for (int64_t i = list * kernel.length; i < (list + 1) * kernel.length; ++i) {
      if (kernel.scores[i] == kEmpty) continue;
      const Box box = kernel.boxes[i];
      const bool covered = std::any_of(kept.begin(), kept.end(), [&](int64_t j) {
        return kernel.labels[j] == kernel.labels[i] && iou(kernel.boxes[j], box) > kernel.threshold;
      });
      if (covered) {
        kernel.scores[i] = kEmpty;
      } else {
        kept.push_back(i);
      }
    }
  });
}

}  // namespace maskwright::kernels
