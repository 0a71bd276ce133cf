#include <fmt/format.h>
#include <torch/utils.h>

#include <maskwright/core/ops/maps/convolution.h>
#include <maskwright/models/rcnn/roi_heads.h>
#include <maskwright/models/recorder.h>

namespace maskwright {
namespace {

std::vector<std::shared_ptr<Conv>> add_convs(torch::nn::Module& head, const ModelSpec& spec,
                                             int count, int64_t channels, Norm norm) {
  std::vector<std::shared_ptr<Conv>> convs;
  for (int i = 0; i < count; ++i) {
    const ConvOptions options{.in = i == 0 ? spec.fpn.channels : channels,
                              .out = channels,
                              .kernel = 3,
                              .norm = norm == Norm::kBatch,
                              .activation = Activation::kRelu,
                              .norm_options = {spec.bn_epsilon, spec.bn_momentum}};
    convs.push_back(
        head.register_module(fmt::format("conv{}", i), std::make_shared<Conv>(options)));
  }
  return convs;
}

// A last layer starts near zero, so that no class and no shift is favoured.
template <typename Predictor>
std::shared_ptr<Predictor> quiet(std::shared_ptr<Predictor> layer, double deviation) {
  const torch::NoGradGuard no_gradient;
  layer->weight.normal_(0, deviation);
  return layer;
}

}  // namespace

BoxHead::BoxHead(const ModelSpec& spec, int64_t class_count)
    : convs_(add_convs(*this, spec, spec.box_head.convs, spec.box_head.conv_channels,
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

BoxHead::Outputs BoxHead::forward(const Tensor& pooled, const Tensor& valid) {
  Tensor x = pooled;
  for (const auto& conv : convs_) x = conv->forward(x, {}, valid);
  for (const auto& fc : fcs_) x = fc->forward(x);
  return {classes_->forward(x), deltas_->forward(x)};
}

MaskHead::MaskHead(const ModelSpec& spec, int64_t class_count)
    : convs_(add_convs(*this, spec, spec.mask_head.convs, spec.mask_head.channels,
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

Tensor MaskHead::forward(const Tensor& pooled, const Tensor& labels, const Tensor& valid) {
  Tensor x = pooled;
  for (const auto& conv : convs_) x = conv->forward(x, {}, valid);
  const int64_t side = 2 * x.size(2);
  const std::array<int64_t, 4> shape{labels.size(0), labels.size(1), side, side};
  const Tensor classes = labels.flatten().to(at::kLong);
  if (execution().fused && !is_recording() && !logits_->input_range.defined()) {
    return own_class_logits(x, classes).reshape(shape).to(at::kFloat);
  }
  const Tensor planes = logits_->forward(upsample_->forward(x));
  Tensor own = planes.gather(1, classes.view({-1, 1, 1, 1}).expand({-1, 1, side, side}))
                   .reshape(shape)
                   .to(at::kFloat);
  record_node(op::SelectClass{}, {planes, labels}, {own});
  return own;
}

// The 2 x 2 deconvolution is a 1 x 1 convolution to the four pixels that each pixel becomes, and
// each ROI needs one class alone. So only the logits are put in their places, never the features.
Tensor MaskHead::own_class_logits(const Tensor& x, const Tensor& labels) {
  const int64_t rois = x.size(0);
  const int64_t side = x.size(2);
  const int64_t channels = upsample_->weight.size(1);
  const ops::ConvWeights to_quarters{
      upsample_->weight.permute({2, 3, 1, 0}).reshape({4 * channels, -1, 1, 1}),
      upsample_->bias.repeat(4)};
  const Tensor features = ops::convolve(x, to_quarters, {}, {}, Activation::kRelu)
                              .permute({0, 2, 3, 1})
                              .reshape({rois, 4 * side * side, channels});
  const Tensor own =
      logits_->weight.flatten(1).index_select(0, labels).to(x.scalar_type()).unsqueeze(2);
  // Tensor cores want eight columns.
  const Tensor sums =
      at::bmm(features, x.is_cuda() ? at::constant_pad_nd(own, {0, 7}) : own).select(2, 0);
  return (sums + logits_->bias.index_select(0, labels).unsqueeze(1))
      .view({rois, side, side, 2, 2})
      .transpose(2, 3);
}

}  // namespace maskwright
