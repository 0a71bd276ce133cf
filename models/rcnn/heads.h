#pragma once

#include <torch/utils.h>

#include <maskwright/core/log.h>
#include <maskwright/models/layers.h>
#include <maskwright/models/roi_head.h>

namespace maskwright {

// Both heads have outputs for the background, class 0.

/// Layers: `convI`, `fcI`, then `classes` and `deltas`. Keys: `model.box_head`.
/// Outputs: `logits` [N * R, K + 1] and `deltas` [N * R, 4 (K + 1)].
[[nodiscard]] std::shared_ptr<RoiHead> make_box_head(const ModelSpec& spec, int64_t class_count);

/// Layers: `convI`, `upsample`, then `logits`. Keys: `model.mask_head`.
/// Output: `logits`, fp32 [N, R, M, M], each of its label. Target: `masks`, of that shape.
[[nodiscard]] std::shared_ptr<RoiHead> make_mask_head(const ModelSpec& spec, int64_t class_count);

// The heads that `model.heads` knows by name. docs/models.md lists their keys.
[[nodiscard]] std::shared_ptr<RoiHead> make_cascade_stage(HeadSpec& keys);
[[nodiscard]] std::shared_ptr<RoiHead> make_fine_masks(HeadSpec& keys);
[[nodiscard]] std::shared_ptr<RoiHead> make_mask_scoring(HeadSpec& keys);

/// A key that gives a layer's width or a side.
[[nodiscard]] inline int size_key(HeadSpec& keys, const std::string& key, int fallback, int most) {
  const int size = keys.integer(key, fallback);
  if (size < 1 || size > most)
    refuse("model.heads.{}.{}: got {}, want 1 to {}", keys.name(), key, size, most);
  return size;
}

/// `Rois::masks` as a map [N * R, 1, M, M] for layers to read. No gradient passes back.
[[nodiscard]] Tensor mask_map(const Rois& rois);

/// The slots that count towards BatchNorm's statistics, as Conv takes them.
[[nodiscard]] inline Tensor valid_rows(const Rois& rois) {
  return rois.valid.defined() ? rois.valid.flatten() : Tensor();
}

inline std::vector<std::shared_ptr<Conv>> add_convs(torch::nn::Module& head, const ModelSpec& spec,
                                                    int count, int64_t channels, Norm norm) {
  std::vector<std::shared_ptr<Conv>> convs;
  for (int i = 0; i < count; ++i) {
    const ConvOptions options{.in = i == 0 ? spec.fpn.channels : channels,
                              .out = channels,
                              .kernel = 3,
                              .norm = norm == Norm::kBatch,
                              .activation = Activation::kRelu,
                              .norm_options = {spec.bn_epsilon, spec.bn_momentum}};
    convs.push_back(
        head.register_module(fmt::format("conv{}", i), std::make_shared<Conv>(options)));
  }
  return convs;
}

// A last layer starts near zero, so that no class and no shift is favoured.
template <typename Predictor>
std::shared_ptr<Predictor> quiet(std::shared_ptr<Predictor> layer, double deviation) {
  const torch::NoGradGuard no_gradient;
  layer->weight.normal_(0, deviation);
  return layer;
}

}  // namespace maskwright
