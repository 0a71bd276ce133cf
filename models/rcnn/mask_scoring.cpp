// Mask Scoring R-CNN (Huang et al., 2019): predicts each mask's IoU with its object, and multiplies
// the class score by it, so that good masks rank first.
#include <maskwright/core/ops/detection/sampling.h>
#include <maskwright/models/blocks.h>
#include <maskwright/models/op.h>
#include <maskwright/models/rcnn/heads.h>

namespace maskwright {
namespace {

/// {scores [N, R], logits [N * R, 1]}
struct Rescore : Op {
  exporting::Values to_onnx(const OnnxStep& step) const override {
    const auto iou = step.graph.reshape(step.op("Sigmoid", {step.input(1)}), step.output_shapes[0]);
    return {step.op("Mul", {step.input(0), iou})};
  }
  Role role() const override { return Role::kDecision; }
};

Tensor area_of(const Tensor& boxes) {
  const Tensor sides = boxes.narrow(2, 2, 2) - boxes.narrow(2, 0, 2);
  return sides.select(2, 0) * sides.select(2, 1);
}

class MaskScoring : public RoiHead {
 public:
  explicit MaskScoring(HeadSpec& keys) : side_(keys.spec.model.mask_resolution) {
    const int64_t width = size_key(keys, "channels", 64, 1024);
    const auto conv = [&](const std::string& name, const ConvOptions& options) {
      return register_module(name, std::make_shared<Conv>(options));
    };
    constexpr Activation kRelu = Activation::kRelu;
    hint_ = conv("hint", {.in = 1, .out = width, .kernel = 4, .stride = 2, .padding = 1});
    features_ =
        quiet(conv("features", {.in = keys.channels, .out = width, .activation = kRelu}), 0.02);
    conv0_ = conv("conv0", {.in = width, .out = width, .kernel = 3, .activation = kRelu});
    conv1_ =
        conv("conv1", {.in = width, .out = width, .kernel = 3, .stride = 2, .activation = kRelu});
    fc_ = register_module(
        "fc", std::make_shared<Linear>(LinearOptions{width, 4 * width, side_ / 4, kRelu}));
    iou_ =
        register_module("iou", quiet(std::make_shared<Linear>(LinearOptions{4 * width, 1}), 0.01));
  }

  Stage stage() const override { return Stage::kMasks; }
  int pool_size() const override { return side_ / 2; }

  Tensors forward(const Tensor& pooled, const Rois& rois) override {
    Tensor chances = blocks::activate(mask_map(rois), Activation::kSigmoid);
    if (const auto finer = static_cast<int>(chances.size(2) / side_); finer > 1)
      chances = blocks::average_pool(chances, finer, finer);
    const Tensor x = features_->forward(pooled, hint_->forward(chances));
    return {{"iou", iou_->forward(fc_->forward(conv1_->forward(conv0_->forward(x))))}};
  }

  /// `outside` is the object's area beyond the box, as a share of the box.
  Tensors targets(const Rois& rois, const Tensors& batch) const override {
    const auto drawn = [&](const Tensor& boxes) {
      return ops::mask_targets(boxes, rois.objects, batch.at("mask_headers"),
                               batch.at("mask_words"), side_)
          .masks;
    };
    const Tensor inside = drawn(rois.boxes);
    const Tensor whole = drawn(rois.target_boxes).mean({2, 3}) * area_of(rois.target_boxes) /
                         area_of(rois.boxes).clamp_min(1e-6);
    return {{"masks", inside}, {"outside", (whole - inside.mean({2, 3})).clamp_min(0)}};
  }

  Tensors losses(const Tensors& outputs, const Tensors& targets, const Rois& rois) const override {
    const Tensor found =
        at::adaptive_avg_pool2d((rois.masks.detach() > 0).to(at::kFloat), {side_, side_});
    const Tensor& truth = targets.at("masks");
    const Tensor shared = (found * truth).mean({2, 3});
    const Tensor either = (found + truth).mean({2, 3}) - shared + targets.at("outside");
    const Tensor iou = at::where(rois.valid, shared / either.clamp_min(1e-6), 0).view({-1, 1});
    const Tensor errors = at::binary_cross_entropy_with_logits(outputs.at("iou").to(at::kFloat),
                                                               iou, {}, {}, at::Reduction::None);
    return {{sole_loss(), rois.mean(errors)}};
  }

  std::string sole_loss() const override { return "mask_iou"; }

  Tensors conclude(const Tensors& outputs, Rois& rois) const override {
    const Tensor& logits = outputs.at("iou");
    rois.scores = recorded(Rescore(), {rois.scores, logits},
                           rois.scores * logits.to(at::kFloat).sigmoid().view(rois.scores.sizes()));
    return {{"scores", rois.scores}};
  }

 private:
  int side_;
  std::shared_ptr<Conv> hint_, features_, conv0_, conv1_;
  std::shared_ptr<Linear> fc_, iou_;
};

}  // namespace

std::shared_ptr<RoiHead> make_mask_scoring(HeadSpec& keys) {
  return std::make_shared<MaskScoring>(keys);
}

}  // namespace maskwright
