#pragma once

#include <maskwright/models/model.h>
#include <maskwright/models/roi_head.h>

namespace maskwright {

/// What one part of a network made in a training pass.
struct HeadStep {
  Tensors outputs;
  Tensors targets;
  Rois rois;  // Of a ROI head.
};

/// A training pass, for `TrainOptions::losses`. docs/extending.md lists the tensors.
struct TrainStep {
  Model& model;
  const Tensors& batch;          // As in core/batch_layout.h.
  std::vector<Tensor> features;  // Mask R-CNN's pyramid, or UNet's encoder maps. Finest first.
  std::map<std::string, HeadStep> heads;  // `rpn` and each ROI head; or UNet's `head`.
  Tensors losses;                         // Scalars, whose sum is trained.
};

}  // namespace maskwright
