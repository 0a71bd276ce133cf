#pragma once

#include <maskwright/core/ops/options.h>
#include <maskwright/models/model.h>

namespace maskwright {

namespace ops {
struct Anchors;
struct Windows;
}  // namespace ops
class Neck;
class Rpn;
class RoiHead;

class MaskRcnn : public Model {
 public:
  MaskRcnn(const Spec& spec, const Classes& classes);

  /// images: uint8 [N, H, W, C], with sides multiples of 32. Returns the pyramid, finest first.
  std::vector<Tensor> features(const Tensor& images);

  /// The same, of normalized images.
  std::vector<Tensor> pyramid(const Tensor& pixels);

  Tensors predict(const Tensor& images) override;
  [[nodiscard]] bool is_class_tensor(const std::string& name) const override;

  // The rest is for the library's own training, and its types are not installed.

  [[nodiscard]] ops::Anchors anchors(const std::vector<Tensor>& levels) const;

  /// Where boxes [N, R, 4] are pooled from the pyramid to that size; `ops::pool` does the pooling.
  [[nodiscard]] ops::Windows windows(const Tensor& boxes, int size) const;

  /// How boxes are pooled from a head's own map of `pixels`.
  [[nodiscard]] RoiAlignOptions pooling(int size, const Tensor& map, const Tensor& pixels) const;
  [[nodiscard]] std::array<float, 4> delta_weights() const;

  std::shared_ptr<Neck> fpn;
  std::shared_ptr<Rpn> rpn;
  std::shared_ptr<RoiHead> box_head;
  std::shared_ptr<RoiHead> mask_head;  // Null without `include_mask`.
  // All of them by name, in the order that they run: those that move the proposals, the others of
  // proposals, the box head, the mask head, those of masks, the others of objects.
  std::vector<std::pair<std::string, std::shared_ptr<RoiHead>>> heads;

 private:
  [[nodiscard]] RoiAlignOptions pooling(int size) const;
  [[nodiscard]] int pooled_levels() const;
};

}  // namespace maskwright
