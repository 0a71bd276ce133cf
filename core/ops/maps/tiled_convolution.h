#pragma once

#include <maskwright/core/ops/kernels/own_logits.h>
#include <maskwright/core/ops/maps/cast_weights.h>

// Our own convolution for Hopper. Tensors are packed bf16.
namespace maskwright::ops {

/// Whether it takes such a layer on a map like `x`, and its data gradient.
[[nodiscard]] bool can_tile(const Tensor& x, const Tensor& weight, const ConvGeometry& geometry);
[[nodiscard]] bool can_tile_gradient(const Tensor& x, const Tensor& weight,
                                     const ConvGeometry& geometry);

/// Whether a layer that it takes would gain from 8 bits.
[[nodiscard]] bool suits_fp8(const Tensor& x, const ConvLayer& layer);

/// Whether a layer had better round its output itself than leave that to its reader.
[[nodiscard]] bool suits_rounding(const Tensor& x, const ConvLayer& layer);

/// Whether it can go on with `next` after a layer of so many outputs.
[[nodiscard]] bool can_follow(int64_t outputs, const ConvLayer& next);

/// A map and a weight in 8 bits.
struct Float8 {
  Tensor map, weight;
  Tensor factors;  // fp32: what undoes each one's scale.
  Tensor columns;  // A gradient again, as `add_weight_gradient` reads it.
};

/// relu(first + second + residual), and `follower` of that. All but `first` is optional.
struct TiledForward {
  struct Product {
    Tensor x;
    CastWeights cast;
    int stride = 1;
  };
  Product first, second;  // The second is 1 x 1, and has a bias only if the first has.
  Tensor residual;
  bool coarse_residual = false;  // It has half the size.
  bool rectify = false;
  bool fp8 = false;                    // Not with a second product.
  bool bits = false, moments = false;  // Whether to make them.
  CastWeights follower;
  bool rectify_follower = false;
  kernels::OwnLogits own{};  // As in `TiledConvolution`.
  bool keeps_output = true;  // If not, `y` is undefined with a follower, and else left unwritten.
  Float8 input;              // With `fp8`: the `output` of the layer that made x, if it has one.
  bool rounds = false;       // Whether to make that. Only where `suits_rounding`.
};

struct TiledOutputs {
  Tensor y;
  Tensor bits;     // Its `SignBits`.
  Tensor moments;  // fp32 [2, C]: the sums of the first product and of its square.
  Tensor followed;
  Float8 rounded;  // With `fp8`: the first product's.
  Float8 output;
};

[[nodiscard]] TiledOutputs tiled_forward(const TiledForward& layer);

/// The gradient of a layer's input plus `so_far`, and zero where `gate` is not above 0. A 1 x 1
/// layer of stride 2 takes no gate, and adds to `so_far` in place.
struct TiledBackward {
  Tensor gradient, mirrored;
  int stride = 1;
  Tensor so_far, gate, gate_bits;  // Each may be undefined.
  Float8 rounded;                  // If defined, it is multiplied in place of the first two.
  // Optional, with `gate_bits` and a stride of 1: fp32 [2, C] gains the sums of the result and of
  // its product with a map.
  Tensor moments, weigher;
};

[[nodiscard]] Tensor tiled_input_gradient(const TiledBackward& layer);

/// Also adds the gradient's sum over the pixels to `sums`. That and `mirrored` may be undefined.
[[nodiscard]] Float8 round_gradient(const Tensor& gradient, const Tensor& mirrored,
                                    const Tensor& sums);

/// Adds to `sum`, the packed fp32 gradient of weights that `suits_fp8` and `norm` was folded into.
void add_weight_gradient(const Float8& input, const Float8& gradient, const NormTensors& norm,
                         const Tensor& sum);

}  // namespace maskwright::ops
