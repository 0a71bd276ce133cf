#pragma once

#include <vector>

#include <maskwright/core/model_spec.h>
#include <maskwright/models/layers.h>

// `pooled` is [R, C, S, S] throughout, and `valid` is bool [R] or undefined: the slots that count
// towards BatchNorm's statistics. Both heads have outputs for the background, class 0.
namespace maskwright {

/// `convI`, `fcI`, then `classes` and `deltas`.
class BoxHead : public torch::nn::Module {
 public:
  struct Outputs {
    Tensor logits;  // [R, K + 1]
    Tensor deltas;  // [R, 4 (K + 1)]
  };

  BoxHead(const ModelSpec& spec, int64_t class_count);

  Outputs forward(const Tensor& pooled, const Tensor& valid = {});

 private:
  std::vector<std::shared_ptr<Conv>> convs_;
  std::vector<std::shared_ptr<Linear>> fcs_;
  std::shared_ptr<Linear> classes_, deltas_;
};

/// `convI`, `upsample`, then `logits`.
class MaskHead : public torch::nn::Module {
 public:
  MaskHead(const ModelSpec& spec, int64_t class_count);

  /// labels: [N, R / N], from 0 to K. Returns fp32 logits [N, R / N, 2 S, 2 S], each of its label.
  Tensor forward(const Tensor& pooled, const Tensor& labels, const Tensor& valid = {});

 private:
  Tensor own_class_logits(const Tensor& x, const Tensor& labels);

  std::vector<std::shared_ptr<Conv>> convs_;
  std::shared_ptr<Conv> upsample_, logits_;
};

}  // namespace maskwright
