#include <maskwright/core/ops/launch.h>
#include <maskwright/core/ops/maps/own_logits.h>
#include <maskwright/losses/detection.h>
#include <maskwright/models/blocks.h>
#include <maskwright/models/layers/joined.h>
#include <maskwright/models/rcnn/heads.h>

namespace maskwright {

namespace {

class MaskHead : public RoiHead {
 public:
  MaskHead(const ModelSpec& spec, int64_t class_count)
      : spec_(spec),
        convs_(add_convs(*this, spec, spec.mask_head.convs, spec.mask_head.channels,
                         spec.mask_head.norm)) {
    const int64_t channels = spec.mask_head.channels;
    upsample_ = register_module("upsample", std::make_shared<Conv>(ConvOptions{
                                                .in = convs_.empty() ? spec.fpn.channels : channels,
                                                .out = channels,
                                                .kernel = 2,
                                                .stride = 2,
                                                .transposed = true,
                                                .activation = Activation::kRelu}));
    logits_ = register_module(
        "logits",
        quiet(std::make_shared<Conv>(ConvOptions{.in = channels, .out = class_count + 1}), 0.001));
  }

  int pool_size() const override { return spec_.mask_resolution / 2; }

  Tensors forward(const Tensor& pooled, const Rois& rois) override {
    Tensor x = pooled;
    for (const auto& conv : convs_) x = conv->forward(x, {}, valid_rows(rois));
    const Tensor& labels = rois.labels;
    if (!can_join(*logits_) || !ops::has_kernels(x) ||
        logits_->weight.size(1) % kernels::kLanes != 0) {
      return {{"logits", blocks::select_class(logits_->forward(upsample_->forward(x)), labels)}};
    }
    const int64_t side = 2 * x.size(2);
    const Tensor own =
        ops::own_logits(x, {upsample_->weight, upsample_->bias}, {logits_->weight, logits_->bias},
                        labels.flatten().to(at::kLong));
    return {{"logits", own.view({labels.size(0), labels.size(1), side, side})}};
  }

  Tensors targets(const Rois& rois, const Tensors& batch) const override {
    const ops::MaskTargets drawn =
        ops::mask_targets(rois.boxes, rois.objects, batch.at("mask_headers"),
                          batch.at("mask_words"), spec_.mask_resolution);
    return {{"masks", drawn.masks}, {"valid", drawn.valid}};
  }

  Tensors losses(const Tensors& outputs, const Tensors& targets, const Rois& rois) const override {
    return {{"mask", binary_loss(outputs.at("logits"), targets.at("masks"), rois.valid) *
                         spec_.mask_head.loss_weight}};
  }

  std::string sole_loss() const override { return "mask"; }

  Tensors conclude(const Tensors& outputs, Rois& /*rois*/) const override {
    return {{"masks", outputs.at("logits")}};
  }

  Tensor distill(const Tensors& outputs, const Tensors& taught, const Rois& rois) const override {
    if (outputs.at("logits").sizes() != taught.at("logits").sizes()) return {};
    return binary_loss(outputs.at("logits"), taught.at("logits").sigmoid(), rois.valid);
  }

  bool is_class_tensor(const std::string& name) const override {
    return name.starts_with("logits.");
  }

 private:
  const ModelSpec& spec_;
  std::vector<std::shared_ptr<Conv>> convs_;
  std::shared_ptr<Conv> upsample_, logits_;
};

}  // namespace

std::shared_ptr<RoiHead> make_mask_head(const ModelSpec& spec, int64_t class_count) {
  return std::make_shared<MaskHead>(spec, class_count);
}

}  // namespace maskwright
