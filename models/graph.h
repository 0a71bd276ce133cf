#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include <maskwright/core/ops/kernels/detection_options.h>
#include <maskwright/core/ops/options.h>

/// What one forward pass did, block by block. Export and pruning read this, so that no network is
/// described twice. Feature maps are [N, C, H, W].
namespace maskwright {

namespace op {

/// uint8 [N, H, W, C] -> (x - mean) / deviation as [N, C, H, W].
struct Normalize {
  std::vector<float> mean;
  std::vector<float> deviation;
};

/// {x} or {x, residual} -> activation(norm(convolution(x)) + residual).
struct Conv {
  std::string layer;  // The module's path in the model. One layer may serve several nodes.
  int kernel = 1;
  int stride = 1;
  int padding = 0;
  int dilation = 1;
  int groups = 1;
  bool depthwise = false;  // One group for each channel, however many pruning leaves.
  bool transposed = false;
  Activation activation = Activation::kNone;
};

/// [R, C] or [R, C, H, W] -> [R, outputs]. The weight is [outputs, C] or [outputs, C, H, W].
struct Linear {
  std::string layer;
  Activation activation = Activation::kNone;
};

/// BatchNorm with no convolution before it.
struct BatchNorm {
  std::string layer;
  Activation activation = Activation::kNone;
};

struct Activate {
  Activation activation = Activation::kRelu;
};
struct Add {};
struct Multiply {};  // The second input may be [N, C, 1, 1].

struct Pool {
  enum class Kind { kMax, kAverage };  // An average counts the padding.
  Kind kind = Kind::kMax;
  int kernel = 2;
  int stride = 2;
  int padding = 0;
};
struct GlobalAveragePool {};  // -> [N, C, 1, 1]

struct Upsample {
  int factor = 2;
  bool bilinear = false;  // With half-pixel centres; otherwise the nearest.
};

/// Adds zeros around a map; negative amounts crop.
struct Pad {
  std::array<int, 4> left_right_top_bottom{};
};

struct Concat {};  // Along the channels.

/// Channel g * (C / groups) + i moves to i * groups + g.
struct Shuffle {
  int groups = 1;
};

/// {logits [N, A, H, W] of each level..., deltas [N, 4A, H, W] of each level...}, channel 4a + i
/// -> {boxes [N, P, 4], scores [N, P]}. An empty slot has a zero box and a score of -infinity.
struct Propose {
  std::vector<AnchorLevel> anchors;
  ProposalOptions options;
};

/// {levels..., boxes [N, R, 4]} -> [N * R, C, S, S]. Nothing reads what an empty slot gives.
struct RoiAlign {
  RoiAlignOptions options;
};

/// {proposals [N, P, 4], their scores [N, P], logits [N * P, K + 1], deltas [N * P, 4 (K + 1)]}
/// -> {boxes [N, D, 4], scores [N, D], labels [N, D]}, best first; empty slots are all zero.
struct Detect {
  DetectionOptions options;
};

/// {masks [N * D, K + 1, M, M], labels [N, D]} -> [N, D, M, M]: each detection's own plane.
struct SelectClass {};

/// logits [N, K, H, W] -> uint8 [N, H, W]: the best class or, with one channel, logit > 0.
struct Classify {};

}  // namespace op

using Op =
    std::variant<op::Normalize, op::Conv, op::Linear, op::BatchNorm, op::Activate, op::Add,
                 op::Multiply, op::Pool, op::GlobalAveragePool, op::Upsample, op::Pad, op::Concat,
                 op::Shuffle, op::Propose, op::RoiAlign, op::Detect, op::SelectClass, op::Classify>;

struct Node {
  Op op;
  std::vector<int> inputs;  // Indices into Graph::shapes.
  std::vector<int> outputs;
};

struct Graph {
  std::vector<std::vector<int64_t>> shapes;  // Of each value. Value 0 is the batch of images.
  std::vector<Node> nodes;                   // In the order they ran.
  std::vector<std::pair<std::string, int>> outputs;  // What Model::predict returned.
};

}  // namespace maskwright
