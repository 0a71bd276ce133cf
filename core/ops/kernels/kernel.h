#pragma once

#include <cstdint>
#include <functional>

#ifdef __CUDACC__
#define MASKWRIGHT_INLINE __host__ __device__ __forceinline__
#define MASKWRIGHT_UNROLL _Pragma("unroll")
#else
#define MASKWRIGHT_INLINE __attribute__((always_inline, flatten)) inline
#define MASKWRIGHT_UNROLL
#endif

/// A kernel is a struct of pointers and sizes, with a `run_cuda` and a `run_cpu`. Most describe one
/// thread's work and leave the looping to one of two skeletons, so that the twins cannot drift:
///
///   item kernels    `count` items; `item(i)`, or `item<T>(i)` if they have an `element`
///   column kernels  `rows` by `channels`; `visit<T>(row, channel, sums)` handles kLanes channels
///                   and adds to kSums totals for each, which end up added to `totals`. If
///                   it has `factors(channel)`, `visit` gets those too
///
/// The CPU twins take fp32 only, and sum in an order that does not depend on the thread count.
namespace maskwright::kernels {

enum class Element { kFloat32, kBFloat16, kFloat16 };

using Stream = void*;  // A cudaStream_t.

template <typename Kernel>
void run_cpu(const Kernel& kernel);

template <typename Kernel>
void run_cuda(const Kernel& kernel, Stream stream);

template <typename Kernel>
concept ColumnKernel = requires {
  Kernel::kSums;
};

template <typename Kernel>
concept TypedKernel = requires(Kernel kernel) {
  kernel.element;
};

/// Calls `body` for each index below `count`, on LibTorch's threads.
void parallel_for(int64_t count, const std::function<void(int64_t)>& body);

/// The channels that one thread takes at once: 16 bytes of bf16.
inline constexpr int kLanes = 8;

template <typename T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T values[N];
  MASKWRIGHT_INLINE T& operator[](int i) { return values[i]; }
  MASKWRIGHT_INLINE const T& operator[](int i) const { return values[i]; }
};

using Lanes = Pack<float, kLanes>;

/// N values of type T from element `offset` on, which is a multiple of N.
template <typename T, int N = kLanes>
MASKWRIGHT_INLINE Pack<float, N> load(const void* data, int64_t offset) {
  const auto stored = *reinterpret_cast<const Pack<T, N>*>(static_cast<const T*>(data) + offset);
  Pack<float, N> values;
  MASKWRIGHT_UNROLL
  for (int i = 0; i < N; ++i) values[i] = static_cast<float>(stored[i]);
  return values;
}

template <typename T, int N>
MASKWRIGHT_INLINE void store(void* data, int64_t offset, const Pack<float, N>& values) {
  Pack<T, N> stored;
  MASKWRIGHT_UNROLL
  for (int i = 0; i < N; ++i) stored[i] = static_cast<T>(values[i]);
  *reinterpret_cast<Pack<T, N>*>(static_cast<T*>(data) + offset) = stored;
}

template <int N = kLanes, typename Body>
MASKWRIGHT_INLINE void each_lane(Body body) {
  MASKWRIGHT_UNROLL
  for (int i = 0; i < N; ++i) body(i);
}

/// `kernel.visit` for these channels, as a function of the row and the sums.
template <typename T, typename Kernel>
MASKWRIGHT_INLINE auto visitor(const Kernel& kernel, int channel) {
  if constexpr (requires { kernel.factors(channel); }) {
    return [&kernel, channel, factors = kernel.factors(channel)](int row, Lanes* sums) {
      kernel.template visit<T>(row, channel, sums, factors);
    };
  } else {
    return
        [&kernel, channel](int row, Lanes* sums) { kernel.template visit<T>(row, channel, sums); };
  }
}

/// Takes the last coordinate off a flat index.
MASKWRIGHT_INLINE int peel(int& index, int size) {
  const int outer = static_cast<int>(static_cast<uint32_t>(index) / static_cast<uint32_t>(size));
  const int inner = index - outer * size;
  index = outer;
  return inner;
}

}  // namespace maskwright::kernels
