#pragma once

#include <algorithm>
#include <vector>

#include <maskwright/core/ops/kernels/kernel.h>

namespace maskwright::kernels {

// Fixed, so that sums do not depend on the number of threads.
inline constexpr int64_t kCpuChunks = 64;

template <typename Kernel>
void run_items_cpu(const Kernel& kernel) {
  const int64_t chunk = std::max<int64_t>(1024, (kernel.count + kCpuChunks - 1) / kCpuChunks);
  parallel_for((kernel.count + chunk - 1) / chunk, [&](int64_t c) {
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
  std::vector<Lanes> sums(chunks * groups * Kernel::kSums, Lanes{});
  parallel_for(chunks, [&](int64_t c) {
    const Kernel local = kernel;
    const int end = static_cast<int>(std::min<int64_t>(local.rows, (c + 1) * chunk));
    for (int row = static_cast<int>(c * chunk); row < end; ++row) {
      for (int g = 0; g < groups; ++g) {
        visitor<float>(local, g * kLanes)(row, &sums[(c * groups + g) * Kernel::kSums]);
      }
    }
  });
  if (kernel.totals == nullptr) return;
  for (int64_t i = 0; i < static_cast<int64_t>(sums.size()); ++i) {
    float* totals =
        kernel.totals + i % Kernel::kSums * kernel.channels + i / Kernel::kSums % groups * kLanes;
    each_lane([&](int lane) { totals[lane] += sums[i][lane]; });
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
