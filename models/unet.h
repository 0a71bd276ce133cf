#pragma once

#include <memory>
#include <string>
#include <vector>

#include <maskwright/models/layers.h>
#include <maskwright/models/model.h>

namespace maskwright {

/// A backbone and a decoder that doubles the size step by step, joining each step to the
/// backbone's map of that size. Takes images of any size.
class Unet : public Model {
 public:
  Unet(Spec spec, Classes classes);

  /// images: uint8 [N, H, W, C]. Returns logits [N, K, H, W], or [N, 1, H, W] with a sigmoid.
  Tensor forward(const Tensor& images);

  /// The same, and the backbone's maps.
  Tensor forward(const Tensor& images, std::vector<Tensor>& maps);

  Tensors predict(const Tensor& images) override;
  [[nodiscard]] bool is_class_tensor(const std::string& name) const override;

 private:
  class Step;

  std::vector<std::shared_ptr<Step>> steps_;  // Coarsest first.
  std::shared_ptr<Conv> head_;
};

}  // namespace maskwright
