#pragma once

#include <maskwright/core/ops/maps/convolution.h>

namespace maskwright::ops {

/// `convolve`'s fast path, for what a `FusedLayer` takes.
[[nodiscard]] Tensor fused_convolve(const Tensor& input, const ConvLayer& layer,
                                    const Tensor& residual, const ConvSavings& savings = {});

/// The layers around a convolution. Each is optional.
struct Neighbours {
  Tensor residual;
  bool coarse_residual = false;         // It is upsampled to twice its size first.
  const ConvLayer* shortcut = nullptr;  // Or it goes through this layer first.
  Tensor* shared = nullptr;             // Then, as in `ConvSavings`, for the residual.
  const ConvLayer* follower = nullptr;  // A layer that reads the output.
  bool keeps_output = true;             // False if nothing else does.
};

struct JoinedOutputs {
  Tensor y;  // If it need not be kept: undefined beside `followed`, or fit for the follower alone.
  Tensor followed;  // Undefined unless the same kernel could make it.
};

/// `convolve`, in one kernel with as many of its neighbours as this GPU allows.
[[nodiscard]] JoinedOutputs convolve_joined(const Tensor& x, const ConvLayer& layer,
                                            Neighbours around);

}  // namespace maskwright::ops
