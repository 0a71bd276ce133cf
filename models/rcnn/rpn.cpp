#include <fmt/format.h>
#include <torch/utils.h>

#include <cmath>

#include <maskwright/core/ops/graph/streams.h>
#include <maskwright/core/ops/launch.h>
#include <maskwright/core/ops/maps/fused_convolution.h>
#include <maskwright/models/layers/joined.h>
#include <maskwright/models/op.h>
#include <maskwright/models/rcnn/rpn.h>
#include <maskwright/models/rcnn/select_boxes.h>

namespace maskwright {
namespace {

constexpr double kCocoAnchorScale = 8;
const std::vector<std::array<double, 2>> kCocoAspectRatios{
    {M_SQRT2, M_SQRT1_2}, {1, 1}, {M_SQRT1_2, M_SQRT2}};

std::shared_ptr<Conv> make_conv(int64_t in, int64_t out, int kernel, Activation activation) {
  auto conv = std::make_shared<Conv>(
      ConvOptions{.in = in, .out = out, .kernel = kernel, .activation = activation});
  const torch::NoGradGuard no_gradient;
  conv->weight.normal_(0, 0.01);
  return conv;
}

// [N, C, H, W] to [N, H * W, C].
Tensor as_cells(const Tensor& map) { return map.permute({0, 2, 3, 1}).flatten(1, 2); }

}  // namespace

std::vector<AnchorLevel> anchor_levels(const ModelSpec& spec) {
  const AnchorSpec& anchors = spec.anchors;
  const auto side = [&](double length) {
    return static_cast<float>(anchors.round ? 2 * std::nearbyint(length / 2) : length);
  };
  std::vector<AnchorLevel> levels;
  for (int level = spec.fpn.min_level; level <= spec.fpn.max_level; ++level) {
    AnchorLevel& made =
        levels.emplace_back(AnchorLevel{1 << level, static_cast<float>(anchors.offset)});
    for (int octave = 0; octave < anchors.scales_per_octave; ++octave) {
      const double base = anchors.scale.value_or(kCocoAnchorScale) * made.stride *
                          std::exp2(static_cast<double>(octave) / anchors.scales_per_octave);
      for (const auto& [width, height] : anchors.aspect_ratios.value_or(kCocoAspectRatios)) {
        made.sizes.push_back({side(base * width), side(base * height)});
      }
    }
  }
  return levels;
}

Rpn::Rpn(const ModelSpec& spec) : spec_(spec.rpn) {
  const int64_t channels = spec.fpn.channels;
  const int64_t shapes = std::ssize(anchor_levels(spec).at(0).sizes);
  for (int i = 0; i < spec_.convs; ++i) {
    convs_.push_back(register_module(fmt::format("conv{}", i),
                                     make_conv(channels, channels, 3, Activation::kRelu)));
  }
  objectness_ = register_module("objectness", make_conv(channels, shapes, 1, Activation::kNone));
  deltas_ = register_module("deltas", make_conv(channels, 4 * shapes, 1, Activation::kNone));
}

Tensor Rpn::predict_apart(const Tensor& hidden, std::vector<Tensor>& maps) {
  const Tensor logits = objectness_->forward(hidden);
  const Tensor deltas = deltas_->forward(hidden);
  maps.insert(maps.begin() + std::ssize(maps) / 2, logits);
  maps.push_back(deltas);
  return at::cat({as_cells(logits), as_cells(deltas)}, 2);
}

Rpn::Outputs Rpn::forward(const std::vector<Tensor>& levels) {
  const bool joins = can_join(*objectness_);
  const auto last = convs_.empty() ? std::nullopt : as_op(*convs_.back());
  if (joins && last && !at::GradMode::is_enabled() && ops::has_kernels(levels[0]))
    return forward_at_once(levels, *last);

  const ops::ConvWeights joined =
      joins ? joined_weights(*objectness_, *deltas_) : ops::ConvWeights{};
  std::vector<Tensor> cells;
  std::vector<Tensor> maps;
  for (Tensor x : levels) {
    for (const auto& conv : convs_) x = conv->forward(x);
    cells.push_back(joins ? as_cells(ops::convolve(x, joined, {})) : predict_apart(x, maps));
  }
  Outputs outputs = split(at::cat(cells, 1));
  if (is_recording()) outputs.maps = maps;
  return outputs;
}

Rpn::Outputs Rpn::forward_at_once(const std::vector<Tensor>& levels, const ops::ConvLayer& last) {
  const ops::ConvLayer predictors{joined_weights(*objectness_, *deltas_)};
  const int shapes = ops::extent(objectness_->weight, 0);
  std::vector<int64_t> first{0};
  for (const Tensor& level : levels)
    first.push_back(first.back() + level.size(2) * level.size(3) * shapes);
  const auto options = levels[0].options().dtype(at::kFloat);
  Outputs outputs{at::empty({levels[0].size(0), first.back()}, options),
                  at::empty({levels[0].size(0), first.back(), 4}, options)};
  const auto predict = [&](int i) {
    Tensor x = levels[i];
    for (size_t c = 0; c + 1 < convs_.size(); ++c) x = convs_[c]->forward(x);
    const auto [hidden, followed] =
        ops::convolve_joined(x, last, {.follower = &predictors, .keeps_output = false});
    ops::spread_predictions(
        followed.defined() ? followed : ops::convolve(hidden, predictors.weights, {}), shapes,
        first[i], outputs.logits, outputs.deltas);
  };
  ops::at_once(levels[0].device(), static_cast<int>(levels.size()), predict);
  return outputs;
}

bool Rpn::is_local() const { return convs_.size() == 1; }

Rpn::Outputs Rpn::forward_windows(const Tensor& windows, const Tensor& indices) {
  const Tensor hidden = convs_.at(0)->forward_windows(windows);
  std::vector<Tensor> maps;
  const Tensor cells =
      (can_join(*objectness_) ? ops::convolve(hidden, joined_weights(*objectness_, *deltas_), {})
                              : predict_apart(hidden, maps))
          .reshape({indices.size(0), indices.size(1), -1});
  // Each window gave all A shapes of its cell; keep the anchor's own.
  const int64_t shapes = objectness_->weight.size(0);
  const Tensor shape = indices.remainder(shapes).unsqueeze(2);
  const Tensor channels =
      at::cat({shape, at::arange(shapes, shapes + 4, indices.options()).add(shape, 4)}, 2);
  const Tensor own = cells.gather(2, channels).to(at::kFloat);
  return {own.select(2, 0), own.narrow(2, 1, 4)};
}

ops::ScoredBoxes Rpn::propose(const ops::Anchors& anchors, const Outputs& outputs, int64_t height,
                              int64_t width) const {
  const bool training = is_training();
  const ProposalOptions options{
      static_cast<int>(height),
      static_cast<int>(width),
      training ? spec_.train_pre_nms_top_k : spec_.test_pre_nms_top_k,
      training ? spec_.train_post_nms_top_k : spec_.test_post_nms_top_k,
      static_cast<float>(training ? spec_.train_nms_iou : spec_.test_nms_iou),
      static_cast<float>(spec_.min_size)};
  return blocks::propose(anchors, outputs.logits, outputs.deltas, outputs.maps, options);
}

Rpn::Outputs Rpn::split(const Tensor& cells) const {
  const int64_t shapes = objectness_->weight.size(0);
  return {cells.narrow(2, 0, shapes).to(at::kFloat).flatten(1),
          cells.narrow(2, shapes, 4 * shapes).to(at::kFloat).reshape({cells.size(0), -1, 4})};
}

}  // namespace maskwright
