#pragma once

#include <maskwright/core/ops/kernels/box.h>

namespace maskwright::kernels {

/// Greedy NMS on lists that are sorted best first: sets to kEmpty the score of each box that
/// overlaps a kept one of its label by more than `threshold`. Empty slots may lie anywhere.
struct Nms {
  int lists;
  int length;
  float threshold;
  int enough;  // Once a list has kept so many, the rest of it may be emptied unseen.
  const Box* boxes;
  const int32_t* labels;
  float* scores;
  int64_t* overlaps;  // Scratch for the GPU: [lists, length, ceil(length / 64)].
};

template <>
void run_cpu(const Nms& kernel);
template <>
void run_cuda(const Nms& kernel, Stream stream);

}  // namespace maskwright::kernels
