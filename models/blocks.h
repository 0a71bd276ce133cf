#pragma once

#include <vector>

#include <maskwright/core/model_spec.h>
#include <maskwright/core/ops/execution.h>
#include <maskwright/core/ops/options.h>

/// The blocks without weights. Maps are [N, C, H, W]. Each block is one file in models/layers/.
namespace maskwright::blocks {

/// images: uint8 [N, H, W, C]. Returns a channels-last map in `execution().dtype`.
Tensor normalize(const Tensor& images, const ModelSpec& spec);

Tensor activate(const Tensor& x, Activation activation);
Tensor add(const Tensor& a, const Tensor& b);
Tensor multiply(const Tensor& x, const Tensor& factor);
Tensor max_pool(const Tensor& x, int kernel, int stride, int padding = 0);
Tensor average_pool(const Tensor& x, int kernel, int stride, int padding = 0);
Tensor global_average_pool(const Tensor& x);
Tensor upsample(const Tensor& x, int factor, bool bilinear = false);
Tensor pad(const Tensor& x, int left, int right, int top, int bottom);
Tensor concat(const std::vector<Tensor>& maps);
Tensor shuffle(const Tensor& x, int groups);

/// logits: [N, K, H, W]. Returns uint8 labels [N, H, W].
Tensor classify(const Tensor& logits);

/// x: [N * R, K + 1, ...]. labels: [N, R], from 0 to K. Returns fp32 [N, R, ...], each of its
/// label.
Tensor select_class(const Tensor& x, const Tensor& labels);

}  // namespace maskwright::blocks
