#pragma once

#include <torch/nn/module.h>

#include <functional>
#include <set>
#include <vector>

#include <maskwright/core/ops/tensors.h>
#include <maskwright/core/spec.h>

namespace maskwright {

/// The boxes that a head works on: R slots for each of N images.
struct Rois {
  Tensor boxes;   // [N, R, 4], x1 y1 x2 y2 in input pixels.
  Tensor labels;  // [N, R]: the class, from 1; 0 for the background and empty slots.

  // In inference. Proposals have no labels.
  Tensor scores;                        // [N, R]
  std::array<int64_t, 2> input_size{};  // Height and width.

  std::vector<Tensor> class_logits;  // [N * R, K + 1], of each earlier head that moved the boxes.

  Tensor masks;  // For a head of masks: the logits so far, fp32 [N, R, M, M].

  // In training.
  Tensor valid;          // bool [N, R]: the slots that count.
  Tensor objects;        // int32 [N, R]: the slot of the batch's object; -1 where there is none.
  Tensor target_boxes;   // [N, R, 4]: that object's box.
  Tensor target_deltas;  // [N, R, 4]: from `boxes` to it.

  /// [N, G, ...] for the batch's objects, as [N, R, ...] for the slots.
  [[nodiscard]] Tensor gather(const Tensor& by_object) const;

  /// The mean of [N, R, ...] or [N * R, ...] over the valid slots, as a loss must be: this rank's
  /// sum, divided by the count over all ranks.
  [[nodiscard]] Tensor mean(const Tensor& values) const;
};

/// What Mask R-CNN computes for each box: its layers, targets, losses and outputs. `forward` and
/// `conclude` are recorded, so they use layers and blocks; the others may use any LibTorch code
/// that has fixed shapes and reads nothing back to the host.
class RoiHead : public torch::nn::Module {
 public:
  enum class Stage {
    kProposals,  // Trains on all sampled proposals, and predicts on all proposals.
    kObjects,    // Trains on those that match an object, and predicts on the detections.
    // Follows the mask head on its boxes, and sees `Rois::masks`. An output `logits` takes their
    // place, and it may predict `masks` and `scores` anew.
    kMasks,
  };
  [[nodiscard]] virtual Stage stage() const { return Stage::kObjects; }

  /// The side S that boxes are pooled to.
  [[nodiscard]] virtual int pool_size() const = 0;

  /// A map [N, C, H, W] of its own to pool from, in place of the pyramid. Its stride must be a
  /// power of two. images: normalized. finest: the pyramid's first level.
  virtual Tensor own_map(const Tensor& /*images*/, const Tensor& /*finest*/) { return {}; }

  /// Above 0 for a head of proposals whose `conclude` moves the boxes: in training too, later heads
  /// then get the moved boxes, matched to the objects at this IoU.
  [[nodiscard]] virtual double later_iou() const { return 0; }

  /// pooled: [N * R, C, S, S]. It serves training and inference.
  virtual Tensors forward(const Tensor& pooled, const Rois& rois) = 0;

  /// Each is [N, R, ...]. One named `valid` takes the place of `rois.valid`.
  /// batch: as in core/batch_layout.h.
  [[nodiscard]] virtual Tensors targets(const Rois& rois, const Tensors& batch) const = 0;

  /// Scalars, under the names that metrics.jsonl gives them.
  [[nodiscard]] virtual Tensors losses(const Tensors& outputs, const Tensors& targets,
                                       const Rois& rois) const = 0;

  /// What the model predicts, each [N, R, ...]; by default the outputs, which are [N * R, ...].
  /// They are exported under these names, and reach Detection::extras. A head of proposals may
  /// change `rois` for those that follow.
  virtual Tensors conclude(const Tensors& outputs, Rois& rois) const;

  /// A loss for imitating the same head of a teacher; undefined if there is none.
  [[nodiscard]] virtual Tensor distill(const Tensors& /*outputs*/, const Tensors& /*taught*/,
                                       const Rois& /*rois*/) const {
    return {};
  }

  /// Whether its tensor `name` has as many rows for each class, the background first.
  [[nodiscard]] virtual bool is_class_tensor(const std::string& /*name*/) const { return false; }

  /// If a head of objects or masks has one loss, which is a `Rois::mean`, naming it here lets
  /// training and inference skip the slots that are not in use.
  /// It may then see the slots of a whole batch as those of one image.
  [[nodiscard]] virtual std::string sole_loss() const { return {}; }
};

/// What a head is built from. Asking for a key declares it: one in `model.heads.NAME` that the
/// factory never asks for is refused.
class HeadSpec {
 public:
  HeadSpec(const Spec& spec, int64_t classes, std::string name);

  [[nodiscard]] double number(const std::string& key, double fallback);
  [[nodiscard]] int integer(const std::string& key, int fallback);
  [[nodiscard]] bool flag(const std::string& key, bool fallback);
  [[nodiscard]] std::string text(const std::string& key, const std::string& fallback);

  void refuse_unknown_keys() const;

  /// The head's key in `model.heads`.
  [[nodiscard]] const std::string& name() const { return name_; }

  const Spec& spec;
  const int64_t classes;   // Without the background.
  const int64_t channels;  // Of `pooled`.

 private:
  std::string name_;
  std::set<std::string> asked_;
};

using RoiHeadFactory = std::function<std::shared_ptr<RoiHead>(HeadSpec&)>;

/// Makes `model.heads.<name>` valid in this process. The head's tensors are named `<name>.*`.
void register_roi_head(const std::string& name, RoiHeadFactory factory);

/// Builds one of `spec.model.heads`, with fresh weights.
[[nodiscard]] std::shared_ptr<RoiHead> make_roi_head(const std::string& name, const Spec& spec,
                                                     int64_t classes);

}  // namespace maskwright
