#pragma once

#include <cuda.h>

#include <maskwright/core/ops/kernels/hopper/convolution.h>

// The PTX of Hopper's copy engine, barriers and tensor cores. Addresses are in shared memory.
namespace maskwright::kernels::hopper {

__device__ inline void init_barrier(uint32_t barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals));
}

__device__ inline void wait_for(uint32_t barrier, uint32_t phase) {
  uint32_t done = 0;
  while (done == 0) {
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, "
        "p; }"
        : "=r"(done)
        : "r"(barrier), "r"(phase)
        : "memory");
  }
}

__device__ inline void expect_bytes(uint32_t barrier, uint32_t bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

/// At the barrier of that address in one of the cluster's blocks.
__device__ inline void arrive_at(uint32_t barrier, uint32_t block) {
  asm volatile(
      "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
      "mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(barrier),
      "r"(block)
      : "memory");
}

__device__ inline void sync_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

/// Lets the next kernel start, and waits until the one before has ended.
__device__ inline void take_turn() {
  asm volatile("griddepcontrol.launch_dependents; griddepcontrol.wait;" ::: "memory");
}

/// Orders this thread's own reads and writes before those of the copy engine and the tensor cores.
__device__ inline void fence_shared() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Keeps the compiler from moving work on these registers across what is asynchronous.
template <int kCount>
__device__ inline void pin(float (&sums)[kCount]) {
  each_lane<kCount>([&](int i) { asm volatile("" : "+f"(sums[i])::"memory"); });
}

__device__ inline void write_shared(uint32_t address, uint32_t word) {
  asm volatile("st.shared.u32 [%0], %1;" ::"r"(address), "r"(word) : "memory");
}

__device__ inline void copy_word(uint32_t to, const uint32_t* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(from) : "memory");
}
__device__ inline void await_words() { asm volatile("cp.async.wait_all;" ::: "memory"); }

__device__ inline uint4 read_shared(uint32_t address) {
  uint4 all;
  asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(all.x), "=r"(all.y), "=r"(all.z), "=r"(all.w)
               : "r"(address));
  return all;
}

__device__ inline void prefetch(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

__device__ inline void copy_rows(uint32_t to, const CUtensorMap& map, uint32_t barrier, int column,
                                 int row) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4}], [%2];" ::"r"(to),
      "l"(&map), "r"(barrier), "r"(column), "r"(row)
      : "memory");
}

/// One tap of consecutive windows, from the window whose corner is (x, y) on.
__device__ inline void copy_tap(uint32_t to, const CUtensorMap& map, uint32_t barrier, int channel,
                                int x, int y, int image, uint16_t tap_x, uint16_t tap_y) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
      "l"(&map), "r"(barrier), "r"(channel), "r"(x), "r"(y), "r"(image), "h"(tap_x), "h"(tap_y)
      : "memory");
}

/// To the same place in each block of the cluster.
template <int kBlocks>
__device__ inline void copy_weights(uint32_t to, const CUtensorMap& map, uint32_t barrier,
                                    int column, int group) {
  if constexpr (kBlocks == 1) {
    asm volatile(
        "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
        " [%0], [%1, {%3, %5, %5, %5, %4}], [%2];" ::"r"(to),
        "l"(&map), "r"(barrier), "r"(column), "r"(group), "r"(0)
        : "memory");
  } else {
    asm volatile(
        "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".multicast::cluster [%0], [%1, {%3, %5, %5, %5, %4}], [%2], %6;" ::"r"(to),
        "l"(&map), "r"(barrier), "r"(column), "r"(group), "r"(0),
        "h"(static_cast<uint16_t>((1 << kBlocks) - 1))
        : "memory");
  }
}

/// Plain bytes, to the same place in both blocks of a cluster.
__device__ inline void copy_to_both(uint32_t to, const void* from, uint32_t bytes,
                                    uint32_t barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      " [%0], [%1], %2, [%3], %4;" ::"r"(to),
      "l"(from), "r"(bytes), "r"(barrier), "h"(uint16_t{3})
      : "memory");
}

/// Of 16 bytes at each thread's address: thread 4 g + t gets pair g from threads 8 i + 2 t and the
/// next.
__device__ inline uint4 read_transposed(uint32_t address) {
  uint4 all;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(all.x), "=r"(all.y), "=r"(all.z), "=r"(all.w)
               : "r"(address)
               : "memory");
  return all;
}

/// Describes rows of 16 bytes, whose next 16 are `stride` on, to the tensor cores.
__device__ inline uint64_t narrow_matrix_at(uint32_t address, uint64_t stride) {
  return (address & 0x3ffff) >> 4 | stride >> 4 << 16 | uint64_t{128 >> 4} << 32;
}

/// Describes swizzled rows of 128 bytes to the tensor cores.
__device__ inline uint64_t matrix_at(uint32_t address) {
  return (address & 0x3ffff) >> 4 | uint64_t{1} << 16 | uint64_t{1024 >> 4} << 32 |
         uint64_t{1} << 62;
}

__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
template <int kPending>
__device__ inline void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// clang-format off
#define MASKWRIGHT_SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define MASKWRIGHT_SUMS_16(i) \
  MASKWRIGHT_SUMS_4(i), MASKWRIGHT_SUMS_4(i + 4), MASKWRIGHT_SUMS_4(i + 8), MASKWRIGHT_SUMS_4(i + 12)
#define MASKWRIGHT_SUMS_64(i) \
  MASKWRIGHT_SUMS_16(i), MASKWRIGHT_SUMS_16(i + 16), MASKWRIGHT_SUMS_16(i + 32), MASKWRIGHT_SUMS_16(i + 48)
#define MASKWRIGHT_TEN(t) \
  "%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9,"
#define MASKWRIGHT_SIXTY \
  MASKWRIGHT_TEN() MASKWRIGHT_TEN(1) MASKWRIGHT_TEN(2) MASKWRIGHT_TEN(3) MASKWRIGHT_TEN(4) MASKWRIGHT_TEN(5)
#define MASKWRIGHT_MULTIPLY(types, tail) \
  if constexpr (kSums == 32) { \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %34, 0; wgmma.mma_async.sync.aligned.m64n64" types \
                 " {" MASKWRIGHT_TEN() MASKWRIGHT_TEN(1) MASKWRIGHT_TEN(2) \
                 "%30,%31}, %32, %33, p, 1, 1" tail "; }" \
                 : MASKWRIGHT_SUMS_16(0), MASKWRIGHT_SUMS_16(16) : "l"(left), "l"(right), "r"(adds)); \
  } else if constexpr (kSums == 64) { \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %66, 0; wgmma.mma_async.sync.aligned.m64n128" types \
                 " {" MASKWRIGHT_SIXTY "%60,%61,%62,%63}, %64, %65, p, 1, 1" tail "; }" \
                 : MASKWRIGHT_SUMS_64(0) : "l"(left), "l"(right), "r"(adds)); \
  } else { \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %130, 0; wgmma.mma_async.sync.aligned.m64n256" types \
                 " {" MASKWRIGHT_SIXTY MASKWRIGHT_TEN(6) MASKWRIGHT_TEN(7) MASKWRIGHT_TEN(8) \
                 MASKWRIGHT_TEN(9) MASKWRIGHT_TEN(10) MASKWRIGHT_TEN(11) \
                 "%120,%121,%122,%123,%124,%125,%126,%127}, %128, %129, p, 1, 1" tail "; }" \
                 : MASKWRIGHT_SUMS_64(0), MASKWRIGHT_SUMS_64(64) : "l"(left), "l"(right), "r"(adds)); \
  }
// clang-format on

/// 64 rows by 2 * kSums columns, 32 bytes deep, by the four warps of a group together.
template <Operand kOperand, int kSums>
__device__ inline void multiply(float (&sums)[kSums], uint64_t left, uint64_t right, int adds) {
  if constexpr (kOperand == Operand::kBFloat16) {
    MASKWRIGHT_MULTIPLY("k16.f32.bf16.bf16", ", 0, 0")
  } else if constexpr (kOperand == Operand::kFloat8) {
    MASKWRIGHT_MULTIPLY("k32.f32.e4m3.e4m3", "")
  } else {
    MASKWRIGHT_MULTIPLY("k32.f32.e5m2.e4m3", "")
  }
}

/// The same for 32 columns of bf16, with the left side in four registers of each thread.
__device__ inline void multiply_held(float (&sums)[16], const uint32_t* left, uint64_t right,
                                     int adds) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %21, 0; wgmma.mma_async.sync.aligned.m64n32k16.f32.bf16.bf16"
      " {" MASKWRIGHT_TEN() "%10,%11,%12,%13,%14,%15}, {%16,%17,%18,%19}, %20, p, 1, 1, 0; }"
      : MASKWRIGHT_SUMS_16(0)
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(right), "r"(adds));
}

/// The same for E4M3 by 256 columns of E5M2.
__device__ inline void multiply_held(float (&sums)[128], const uint32_t* left, uint64_t right,
                                     int adds) {
  // clang-format off
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %133, 0; wgmma.mma_async.sync.aligned.m64n256k32.f32.e4m3.e5m2"
      " {" MASKWRIGHT_SIXTY MASKWRIGHT_TEN(6) MASKWRIGHT_TEN(7) MASKWRIGHT_TEN(8) MASKWRIGHT_TEN(9)
      MASKWRIGHT_TEN(10) MASKWRIGHT_TEN(11) "%120,%121,%122,%123,%124,%125,%126,%127},"
      " {%128,%129,%130,%131}, %132, p, 1, 1; }"
      : MASKWRIGHT_SUMS_64(0), MASKWRIGHT_SUMS_64(64)
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(right), "r"(adds));
  // clang-format on
}

}  // namespace maskwright::kernels::hopper
