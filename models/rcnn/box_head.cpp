#include <maskwright/losses/detection.h>
#include <maskwright/models/layers/joined.h>
#include <maskwright/models/rcnn/heads.h>
#include <maskwright/models/rcnn/select_boxes.h>

namespace maskwright {

namespace {

class BoxHead : public RoiHead {
 public:
  BoxHead(const ModelSpec& spec, int64_t class_count)
      : spec_(spec),
        convs_(add_convs(*this, spec, spec.box_head.convs, spec.box_head.conv_channels,
                         spec.box_head.norm)) {
    const BoxHeadSpec& head = spec.box_head;
    int64_t in = convs_.empty() ? spec.fpn.channels : head.conv_channels;
    int side = head.pool_size;
    for (int i = 0; i < head.fcs; ++i) {
      const LinearOptions options{in, head.fc_channels, std::exchange(side, 0), Activation::kRelu};
      fcs_.push_back(register_module(fmt::format("fc{}", i), std::make_shared<Linear>(options)));
      in = head.fc_channels;
    }
    classes_ = register_module(
        "classes", quiet(std::make_shared<Linear>(LinearOptions{in, class_count + 1, side}), 0.01));
    deltas_ = register_module(
        "deltas",
        quiet(std::make_shared<Linear>(LinearOptions{in, 4 * (class_count + 1), side}), 0.001));
  }

  Stage stage() const override { return Stage::kProposals; }
  int pool_size() const override { return spec_.box_head.pool_size; }

  Tensors forward(const Tensor& pooled, const Rois& rois) override {
    Tensor x = pooled;
    for (const auto& conv : convs_) x = conv->forward(x, {}, valid_rows(rois));
    for (const auto& fc : fcs_) x = fc->forward(x);
    if (fcs_.empty() || !x.is_cuda() || !can_join(*classes_))
      return {{"logits", classes_->forward(x)}, {"deltas", deltas_->forward(x)}};
    // Tensor cores want a multiple of eight outputs.
    const Tensor both =
        ops::convolve(x.view({x.size(0), -1, 1, 1}), joined_weights(*classes_, *deltas_), {})
            .flatten(1);
    const int64_t logits = classes_->weight.size(0);
    const auto parts = both.split_with_sizes({logits, 4 * logits, both.size(1) - 5 * logits}, 1);
    return {{"logits", parts[0].clone(at::MemoryFormat::Contiguous)},
            {"deltas", parts[1].clone(at::MemoryFormat::Contiguous)}};
  }

  Tensors targets(const Rois& rois, const Tensors& /*batch*/) const override {
    return {{"labels", at::where(rois.valid, rois.labels, -1)},
            {"boxes", rois.target_boxes},
            {"deltas", rois.target_deltas}};
  }

  Tensors losses(const Tensors& outputs, const Tensors& targets, const Rois& rois) const override {
    return box_losses(outputs.at("logits"), outputs.at("deltas"),
                      {.labels = targets.at("labels"),
                       .boxes = rois.boxes,
                       .target_boxes = targets.at("boxes"),
                       .target_deltas = targets.at("deltas")},
                      spec_.box_head);
  }

  Tensors conclude(const Tensors& outputs, Rois& rois) const override {
    const DetectionSpec& limits = spec_.detection;
    DetectionOptions options{.height = static_cast<int>(rois.input_size[0]),
                             .width = static_cast<int>(rois.input_size[1]),
                             .score_threshold = static_cast<float>(limits.score_threshold),
                             .pre_nms_top_k = limits.pre_nms_top_k,
                             .nms_iou = static_cast<float>(limits.nms_iou),
                             .max_detections = limits.max_detections};
    std::ranges::copy(spec_.box_head.delta_weights, options.weights.begin());
    rois.class_logits.push_back(outputs.at("logits"));
    const Tensor logits = blocks::vote(rois.class_logits);
    const ops::ScoredBoxes found =
        blocks::detect({rois.boxes, rois.scores}, logits, outputs.at("deltas"), options);
    rois = {found.boxes, found.labels, found.scores, rois.input_size};
    return {{"boxes", found.boxes}, {"scores", found.scores}, {"labels", found.labels}};
  }

  Tensor distill(const Tensors& outputs, const Tensors& taught, const Rois& rois) const override {
    return class_distillation_loss(outputs.at("logits"), taught.at("logits"), rois.valid.flatten());
  }

  bool is_class_tensor(const std::string& name) const override {
    return name.starts_with("classes.") || name.starts_with("deltas.");
  }

 private:
  const ModelSpec& spec_;  // The model's own, which a program may change between passes.
  std::vector<std::shared_ptr<Conv>> convs_;
  std::vector<std::shared_ptr<Linear>> fcs_;
  std::shared_ptr<Linear> classes_, deltas_;
};

}  // namespace

std::shared_ptr<RoiHead> make_box_head(const ModelSpec& spec, int64_t class_count) {
  return std::make_shared<BoxHead>(spec, class_count);
}

}  // namespace maskwright
