#pragma once

#include <optional>

#include <maskwright/core/ops/maps/convolution.h>
#include <maskwright/models/layers/conv.h>

// Layers that run as one kernel where they can, and one by one, recorded, where not.
namespace maskwright {

/// What the layer computes, if this thread may hand that to an op in its place.
[[nodiscard]] std::optional<ops::ConvLayer> as_op(const Conv& conv);

/// `stem.forward(x)` through a max pool of side 3, stride 2 and padding 1.
[[nodiscard]] Tensor forward_and_pool(Conv& stem, const Tensor& x);

/// `conv.forward(x, coarser upsampled to twice its size)`. reader: a 3 x 3 layer that reads the
/// result, or null. With `sole_reader`, nothing else may.
[[nodiscard]] Tensor forward_on_coarser(Conv& conv, const Tensor& x, const Tensor& coarser,
                                        const Conv* reader, bool sole_reader);

struct BlockOutputs {
  Tensor y;
  Tensor next;  // `next->forward(y)`, or undefined.
};

/// `last.forward(x, shortcut->forward(input))`, or with `input` itself if there is no shortcut.
/// With one that `shares`, `input` may become an alias for its later readers. `next` may be null
/// too.
[[nodiscard]] BlockOutputs end_block(Conv& last, const Tensor& x, Tensor& input, Conv* shortcut,
                                     bool shares, const Conv* next);

/// Whether `joined_weights` may stand in for this layer.
[[nodiscard]] bool can_join(const Layer& layer);

/// Two layers that read the same input as one, whose outputs are a multiple of 8: the first's, the
/// second's, padding.
[[nodiscard]] ops::ConvWeights joined_weights(const Layer& first, const Layer& second);

}  // namespace maskwright
