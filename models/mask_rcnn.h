#pragma once

#include <maskwright/core/ops/roi_align.h>
#include <maskwright/models/fpn.h>
#include <maskwright/models/model.h>
#include <maskwright/models/roi_heads.h>
#include <maskwright/models/rpn.h>

namespace maskwright {

class MaskRcnn : public Model {
 public:
  MaskRcnn(const Spec& spec, const Classes& classes);

  /// images: uint8 [N, H, W, C], with sides multiples of 32. Returns the pyramid, finest first.
  std::vector<Tensor> features(const Tensor& images);

  [[nodiscard]] ops::Anchors anchors(const std::vector<Tensor>& levels) const;

  /// Where each head pools boxes [N, R, 4] from the pyramid; `ops::pool` does the pooling.
  [[nodiscard]] ops::Windows box_windows(const Tensor& boxes) const;
  [[nodiscard]] ops::Windows mask_windows(const Tensor& boxes) const;

  [[nodiscard]] DeltaWeights delta_weights() const;

  Tensors predict(const Tensor& images) override;
  [[nodiscard]] bool is_class_tensor(const std::string& name) const override;

  std::shared_ptr<Fpn> fpn;
  std::shared_ptr<Rpn> rpn;
  std::shared_ptr<BoxHead> box_head;
  std::shared_ptr<MaskHead> mask_head;  // Null without `include_mask`.

 private:
  [[nodiscard]] RoiAlignOptions pooling(int size) const;
  [[nodiscard]] int pooled_levels() const;
  [[nodiscard]] Tensor roi_align(std::vector<Tensor> levels, const Tensor& boxes, int size) const;
};

}  // namespace maskwright
