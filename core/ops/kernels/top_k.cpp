#include <algorithm>
#include <vector>

#include <maskwright/core/ops/kernels/top_k.h>

namespace maskwright::kernels {

template <>
void run_cpu(const TopK& kernel) {
  parallel_for(int64_t{kernel.rows} * kernel.segments, [&](int64_t job) {
    const int64_t segment = job % kernel.segments;
    const float* scores = kernel.scores + job / kernel.segments * kernel.first[kernel.segments];
    std::vector<uint64_t> keys;
    for (int i = kernel.first[segment]; i < kernel.first[segment + 1]; ++i) {
      if (const uint64_t key = rank_key(scores[i], i)) keys.push_back(key);
    }
    const int64_t found = std::min<int64_t>(kernel.k, std::ssize(keys));
    std::nth_element(keys.begin(), keys.begin() + found, keys.end(), std::greater<>());
    std::sort(keys.begin(), keys.begin() + found, std::greater<>());
    for (int64_t j = 0; j < kernel.k; ++j) {
      const int index = j < found ? index_of(keys[j]) : -1;
      kernel.indices[job * kernel.k + j] = index;
      kernel.values[job * kernel.k + j] = index >= 0 ? scores[index] : kEmpty;
    }
  });
}

}  // namespace maskwright::kernels
