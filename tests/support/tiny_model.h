#pragma once

#include <torch/utils.h>

#include <bit>

#include <maskwright/core/batch_layout.h>
#include <maskwright/models/model.h>
#include <maskwright/tests/support/tensors.h>

namespace maskwright::testing {

inline Spec tiny_detector_spec() {
  Spec spec;
  spec.data.image_size = {96, 128};
  spec.model.backbone = "resnet10";
  spec.model.pretrained = "none";
  spec.model.rois_per_image = 32;
  spec.model.fpn.channels = 32;
  spec.model.anchors.scale = 4;
  spec.model.rpn.anchors_per_image = 64;
  spec.model.rpn.train_post_nms_top_k = spec.model.rpn.test_post_nms_top_k = 60;
  spec.model.box_head.fc_channels = spec.model.box_head.conv_channels = 32;
  spec.model.mask_head.channels = 16;
  spec.model.mask_head.convs = 2;
  spec.model.detection.max_detections = 12;
  spec.train.optimizer = OptimizerKind::kSgd;
  return spec;
}

/// Two classes, with every residual branch and BatchNorm doing something.
inline std::shared_ptr<Model> tiny_detector(const Spec& spec) {
  std::shared_ptr<Model> model = build_model(spec, {{{"1"}, "box"}, {{"2"}, "wedge"}});
  const torch::NoGradGuard no_gradient;
  at::manual_seed(1);
  for (const auto& [name, tensor] : named_tensors(*model)) {
    if (name.ends_with("norm.weight") || name.ends_with("running_var")) tensor.uniform_(0.5, 1);
    if (name.ends_with("bias") || name.ends_with("running_mean")) tensor.normal_(0, 0.1);
  }
  return model;
}

/// Three noisy images with three, one and no bright objects: rectangles and triangles.
inline Tensors tiny_batch(int64_t width = 128) {
  at::manual_seed(2);
  Tensors batch{{"images", at::randint(100, {3, 96, width, 3}, at::kByte)},
                {"keys", at::arange(3, at::kLong)},
                {"boxes", at::zeros({3, 32, 4})},
                {"labels", at::zeros({3, 32}, at::kInt)},
                {"mask_headers", at::zeros({3, 32, kMaskHeaderWords}, at::kInt)},
                {"mask_words", at::zeros({64}, at::kInt)}};
  struct Placed {
    int image, slot, label;
    float x1, y1, x2, y2;
  };
  int32_t* words = batch["mask_words"].data_ptr<int32_t>();
  int32_t used = 0;
  for (const auto& [image, slot, label, x1, y1, x2, y2] :
       {Placed{0, 0, 1, 5, 8, 40, 36}, Placed{0, 1, 2, 50, 30, 94, 90},
        Placed{0, 2, 1, 10, 60, 28, 80}, Placed{1, 0, 2, 20, 12, 80, 60}}) {
    batch["boxes"][image][slot].copy_(at::tensor({x1, y1, x2, y2}));
    batch["labels"][image][slot].fill_(label);
    batch["images"][image]
        .slice(0, int(y1), int(y2))
        .slice(1, int(x1), int(x2))
        .select(2, label)
        .add_(150);
    std::vector<float> points{x1, y1, x2, y1, x2, y2};
    if (label == 1) points.insert(points.end(), {x1, y2});
    const auto count = static_cast<int32_t>(points.size());
    *static_cast<MaskHeader*>(batch["mask_headers"][image][slot].data_ptr()) = {MaskKind::kPolygons,
                                                                                used, count + 1};
    words[used++] = count / 2;
    for (const float value : points) words[used++] = std::bit_cast<int32_t>(value);
  }
  return batch;
}

inline Tensors moved(Tensors tensors, at::Device device) {
  for (auto& [name, tensor] : tensors) tensor = tensor.detach().to(device).clone();
  return tensors;
}

}  // namespace maskwright::testing
