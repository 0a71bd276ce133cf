#pragma once

#include <algorithm>
#include <vector>

#include <maskwright/core/ops/kernels/kernel.h>

namespace maskwright::kernels {

// Fixed, so that sums do not depend on the number of threads.
inline constexpr int64_t kCpuChunks = 64;
inline constexpr int kCpuRowsAtOnce = 4;

#ifdef __x86_64__
// Without FMA, so that every CPU rounds alike.
template <typename Body>
__attribute__((target("avx2"), flatten)) void with_avx2(const Body& body, int64_t chunk) {
  body(chunk);
}
#endif

template <typename Body>
void each_chunk(int64_t chunks, const Body& body) {
  parallel_for(chunks, [&](int64_t chunk) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) return with_avx2(body, chunk);
#endif
    body(chunk);
  });
}

template <typename Kernel>
void run_items_cpu(const Kernel& kernel) {
  const int64_t chunk = std::max<int64_t>(1024, (kernel.count + kCpuChunks - 1) / kCpuChunks);
  each_chunk((kernel.count + chunk - 1) / chunk, [&](int64_t c) {
    const Kernel local = kernel;  // No store can alias a copy.
    const int end = static_cast<int>(std::min<int64_t>(local.count, (c + 1) * chunk));
    for (int i = static_cast<int>(c * chunk); i < end; ++i) {
      if constexpr (TypedKernel<Kernel>) {
        local.template item<float>(i);
      } else {
        local.item(i);
      }
    }
  });
}

template <typename Kernel>
void run_columns_cpu(const Kernel& kernel) {
  const int64_t chunk = std::max<int64_t>(64, (kernel.rows + kCpuChunks - 1) / kCpuChunks);
  const int64_t chunks = (kernel.rows + chunk - 1) / chunk;
  const int64_t groups = kernel.channels / kLanes;
  std::vector<Pack<Lanes, Kernel::kSums>> sums(chunks * groups);
  each_chunk(chunks, [&](int64_t c) {
    const Kernel local = kernel;
    const int end = static_cast<int>(std::min<int64_t>(local.rows, (c + 1) * chunk));
    // A few rows at a time, so that a thread keeps its factors and sums but reads almost in order.
    for (int first = static_cast<int>(c * chunk); first < end; first += kCpuRowsAtOnce) {
      for (int g = 0; g < groups; ++g) {
        const auto visit = visitor<float>(local, g * kLanes);
        auto& stored = sums[c * groups + g];
        auto own = stored;
        for (int row = first; row < std::min(end, first + kCpuRowsAtOnce); ++row)
          visit(row, own.values);
        stored = own;
      }
    }
  });
  if (kernel.totals == nullptr) return;
  for (int64_t i = 0; i < chunks * groups; ++i) {
    for (int64_t s = 0; s < Kernel::kSums; ++s) {
      float* totals = kernel.totals + s * kernel.channels + i % groups * kLanes;
      each_lane([&](int lane) { totals[lane] += sums[i][s][lane]; });
    }
  }
}

template <typename Kernel>
void run_cpu(const Kernel& kernel) {
  if constexpr (ColumnKernel<Kernel>) {
    run_columns_cpu(kernel);
  } else {
    run_items_cpu(kernel);
  }
}

}  // namespace maskwright::kernels
