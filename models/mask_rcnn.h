#pragma once

#include <maskwright/core/ops/options.h>
#include <maskwright/models/model.h>

namespace maskwright {

namespace ops {
struct Anchors;
struct Windows;
}  // namespace ops
class Fpn;
class Rpn;
class BoxHead;
class MaskHead;

class MaskRcnn : public Model {
 public:
  MaskRcnn(const Spec& spec, const Classes& classes);

  /// images: uint8 [N, H, W, C], with sides multiples of 32. Returns the pyramid, finest first.
  std::vector<Tensor> features(const Tensor& images);

  Tensors predict(const Tensor& images) override;
  [[nodiscard]] bool is_class_tensor(const std::string& name) const override;

  // The rest is for the library's own training, and its types are not installed.

  [[nodiscard]] ops::Anchors anchors(const std::vector<Tensor>& levels) const;

  /// Where each head pools boxes [N, R, 4] from the pyramid; `ops::pool` does the pooling.
  [[nodiscard]] ops::Windows box_windows(const Tensor& boxes) const;
  [[nodiscard]] ops::Windows mask_windows(const Tensor& boxes) const;

  [[nodiscard]] std::array<float, 4> delta_weights() const;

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
