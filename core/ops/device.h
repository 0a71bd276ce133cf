#pragma once

#include <ATen/core/Tensor.h>

#include <string>

#include <maskwright/core/array.h>
#include <maskwright/core/ops/execution.h>
#include <maskwright/core/spec.h>

namespace maskwright {

/// Turns `auto`, `cpu`, `cuda` or `cuda:1` into a device, and makes it this thread's current one.
/// On a GPU the thread also leaves the default stream, on which no graph can be captured.
[[nodiscard]] at::Device open_device(const std::string& name);

/// The GPU's model name, or "CPU".
[[nodiscard]] std::string describe(at::Device device);

/// The precision and fusion that a spec asks for, as far as the device has them.
[[nodiscard]] Execution execution_for(const Spec& spec, at::Device device);

/// Page-locked memory for a GPU, the heap for the CPU.
[[nodiscard]] Allocator host_allocator(at::Device device);

/// The most bytes that tensors have held on a GPU at once; 0 for the CPU.
[[nodiscard]] int64_t peak_memory(at::Device device);

}  // namespace maskwright
