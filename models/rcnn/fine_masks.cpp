// Mends the mask head's logits at a finer grid, from a thin map of half the image's size. That map
// sees the pixels themselves, so that edges can follow the image.
#include <maskwright/core/ops/detection/sampling.h>
#include <maskwright/losses/detection.h>
#include <maskwright/models/blocks.h>
#include <maskwright/models/op.h>
#include <maskwright/models/rcnn/heads.h>

namespace maskwright {
namespace {

/// [N * R, 1, S, S] to fp32 [N, R, S, S].
struct ToMasks : Op {
  exporting::Values to_onnx(const OnnxStep& step) const override {
    return {step.graph.reshape(step.input(), step.output_shapes[0])};
  }
  Role role() const override { return Role::kDecision; }
};

class FineMasks : public RoiHead {
 public:
  explicit FineMasks(HeadSpec& keys)
      : factor_(size_key(keys, "factor", 2, 8)),
        side_(factor_ * keys.spec.model.mask_resolution),
        finest_level_(keys.spec.model.fpn.min_level) {
    const int64_t width = size_key(keys, "channels", 32, 1024);
    const auto conv = [&](const std::string& name, const ConvOptions& options) {
      return register_module(name, std::make_shared<Conv>(options));
    };
    constexpr Activation kRelu = Activation::kRelu;
    lateral_ = quiet(conv("lateral", {.in = keys.channels, .out = width}), 0.02);
    pixels_ = conv("pixels", {.in = keys.spec.model.input_channels,
                              .out = width,
                              .kernel = 7,
                              .stride = 2,
                              .activation = kRelu});
    hint_ = conv("hint", {.in = 1, .out = width, .kernel = 3});
    for (int i = 0, count = size_key(keys, "convs", 3, 16); i < count; ++i) {
      // Widening views let an edge move by several cells.
      convs_.push_back(conv(
          fmt::format("conv{}", i),
          {.in = width, .out = width, .kernel = 3, .dilation = i % 2 + 1, .activation = kRelu}));
    }
    logits_ = quiet(conv("logits", {.in = width, .out = 1}), 0.001);
  }

  Stage stage() const override { return Stage::kMasks; }
  int pool_size() const override { return side_; }

  Tensor own_map(const Tensor& images, const Tensor& finest) override {
    return pixels_->forward(images,
                            blocks::upsample(lateral_->forward(finest), 1 << (finest_level_ - 1)));
  }

  Tensors forward(const Tensor& pooled, const Rois& rois) override {
    const Tensor coarse = blocks::upsample(mask_map(rois), factor_, /*bilinear=*/true);
    Tensor x =
        convs_[0]->forward(pooled, hint_->forward(blocks::activate(coarse, Activation::kSigmoid)));
    for (size_t i = 1; i < convs_.size(); ++i) x = convs_[i]->forward(x);
    const Tensor fine = logits_->forward(x, coarse);
    const auto slots = rois.labels.sizes();
    return {{"logits", recorded(ToMasks(), {fine},
                                fine.reshape({slots[0], slots[1], side_, side_}).to(at::kFloat))}};
  }

  Tensors targets(const Rois& rois, const Tensors& batch) const override {
    return {{"masks", ops::mask_targets(rois.boxes, rois.objects, batch.at("mask_headers"),
                                        batch.at("mask_words"), side_)
                          .masks}};
  }

  Tensors losses(const Tensors& outputs, const Tensors& targets, const Rois& rois) const override {
    return {{sole_loss(), binary_loss(outputs.at("logits"), targets.at("masks"), rois.valid)}};
  }

  std::string sole_loss() const override { return "fine_mask"; }

  Tensors conclude(const Tensors& outputs, Rois& /*rois*/) const override {
    return {{"masks", outputs.at("logits")}};
  }

 private:
  int factor_, side_, finest_level_;
  std::shared_ptr<Conv> lateral_, pixels_, hint_, logits_;
  std::vector<std::shared_ptr<Conv>> convs_;
};

}  // namespace

std::shared_ptr<RoiHead> make_fine_masks(HeadSpec& keys) {
  return std::make_shared<FineMasks>(keys);
}

}  // namespace maskwright
