#pragma once

#include <vector>

#include <maskwright/core/model_spec.h>
#include <maskwright/core/ops/detection/boxes.h>
#include <maskwright/core/ops/maps/convolution.h>
#include <maskwright/models/layers.h>

namespace maskwright {

/// The anchors of each pyramid level.
[[nodiscard]] std::vector<AnchorLevel> anchor_levels(const ModelSpec& spec);

/// The region proposal network: `convI`, then `objectness` and `deltas`, shared by all levels.
class Rpn : public torch::nn::Module {
 public:
  /// fp32, for T anchors or for a sample of them.
  struct Outputs {
    Tensor logits;             // [N, T]
    Tensor deltas;             // [N, T, 4]
    std::vector<Tensor> maps;  // While recording: each level's logits, then each level's deltas.
  };

  explicit Rpn(const ModelSpec& spec);

  Outputs forward(const std::vector<Tensor>& levels);

  /// Whether `forward_windows` can stand in for `forward`: the head sees only 3 x 3 pixels.
  [[nodiscard]] bool is_local() const;

  /// The outputs for a sample of anchors, at a tiny share of the cost in the backward pass.
  /// windows: [N * S, C, 3, 3] around the anchors' cells. indices: int64 [N, S], of the anchors.
  Outputs forward_windows(const Tensor& windows, const Tensor& indices);

  /// height, width: of the input. Training and evaluation have limits of their own.
  [[nodiscard]] ops::ScoredBoxes propose(const ops::Anchors& anchors, const Outputs& outputs,
                                         int64_t height, int64_t width) const;

 private:
  /// Without gradients: the levels side by side, the predictors joined to the `last` of `convs_`.
  [[nodiscard]] Outputs forward_at_once(const std::vector<Tensor>& levels,
                                        const ops::ConvLayer& last);
  /// The last layers on a hidden map, one by one: logits, then deltas.
  [[nodiscard]] Tensor predict_apart(const Tensor& hidden, std::vector<Tensor>& maps);
  /// cells: [N, cells, joined channels].
  [[nodiscard]] Outputs split(const Tensor& cells) const;

  RpnSpec spec_;
  std::vector<std::shared_ptr<Conv>> convs_;
  std::shared_ptr<Conv> objectness_, deltas_;
};

}  // namespace maskwright
