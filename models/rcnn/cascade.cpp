// A stage of Cascade R-CNN (Cai and Vasconcelos, 2018). It moves the proposals, so that the next
// stage, at last the box head, learns from closer ones at a stricter IoU. All stages vote on the
// class.
#include <maskwright/losses/detection.h>
#include <maskwright/models/rcnn/heads.h>
#include <maskwright/models/rcnn/select_boxes.h>

namespace maskwright {
namespace {

class CascadeStage : public RoiHead {
 public:
  explicit CascadeStage(HeadSpec& keys)
      : name_(keys.name()),
        spec_(keys.spec.model.box_head),
        iou_(keys.number("iou", name_ == "cascade" ? 0.6 : 0.7)) {
    if (!(iou_ > 0 && iou_ < 1))
      refuse("model.heads.{}.iou: got {}, want a number between 0 and 1", name_, iou_);
    const int64_t width = size_key(keys, "channels", spec_.fc_channels, 65536);
    const auto linear = [&](const char* name, const LinearOptions& options) {
      return register_module(name, std::make_shared<Linear>(options));
    };
    fc0_ = linear("fc0", {keys.channels, width, spec_.pool_size, Activation::kRelu});
    fc1_ = linear("fc1", {width, width, 0, Activation::kRelu});
    classes_ = quiet(linear("classes", {width, keys.classes + 1}), 0.01);
    deltas_ = quiet(linear("deltas", {width, 4}), 0.001);
  }

  Stage stage() const override { return Stage::kProposals; }
  int pool_size() const override { return spec_.pool_size; }
  double later_iou() const override { return iou_; }

  Tensors forward(const Tensor& pooled, const Rois& /*rois*/) override {
    const Tensor x = fc1_->forward(fc0_->forward(pooled));
    return {{"logits", classes_->forward(x)}, {"deltas", deltas_->forward(x)}};
  }

  Tensors targets(const Rois& rois, const Tensors& /*batch*/) const override {
    return {{"labels", at::where(rois.valid, rois.labels, -1)}};
  }

  Tensors losses(const Tensors& outputs, const Tensors& targets, const Rois& rois) const override {
    const Tensor& logits = outputs.at("logits");
    const Tensors own = box_losses(logits, outputs.at("deltas").repeat({1, logits.size(1)}),
                                   {.labels = targets.at("labels"),
                                    .boxes = rois.boxes,
                                    .target_boxes = rois.target_boxes,
                                    .target_deltas = rois.target_deltas},
                                   spec_);
    return {{name_ + "_class", own.at("class")}, {name_ + "_box", own.at("box")}};
  }

  Tensors conclude(const Tensors& outputs, Rois& rois) const override {
    DeltaWeights weights;
    std::ranges::copy(spec_.delta_weights, weights.begin());
    rois.boxes = blocks::move_boxes(rois.boxes, outputs.at("deltas"), weights, rois.input_size);
    rois.class_logits.push_back(outputs.at("logits"));
    return {};
  }

  bool is_class_tensor(const std::string& name) const override {
    return name.starts_with("classes.");
  }

 private:
  std::string name_;
  BoxHeadSpec spec_;
  double iou_;
  std::shared_ptr<Linear> fc0_, fc1_, classes_, deltas_;
};

}  // namespace

std::shared_ptr<RoiHead> make_cascade_stage(HeadSpec& keys) {
  return std::make_shared<CascadeStage>(keys);
}

}  // namespace maskwright
