#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

// An empty std::optional is `auto` in a spec: training chooses it and saves the choice.
namespace maskwright {

enum class Norm { kNone, kBatch };
enum class BoxLoss { kSmoothL1, kGiou };

struct FpnSpec {
  int channels = 256;
  int min_level = 2;  // Level l has stride 2^l. Levels above 5 are subsampled from the one below.
  int max_level = 6;
  Norm norm = Norm::kNone;
};

struct AnchorSpec {
  std::optional<double> scale;  // An anchor's side in strides of its level; 8 suits COCO.
  int scales_per_octave = 1;
  // Width and height multipliers.
  std::optional<std::vector<std::array<double, 2>>> aspect_ratios;
  double offset = 0.5;  // The centre's place in its cell; torchvision and detectron2 use 0.
  bool round = false;   // Round half sizes to whole pixels, as torchvision does.
};

struct RpnSpec {
  int convs = 1;
  double positive_iou = 0.7;
  double negative_iou = 0.3;
  int anchors_per_image = 256;
  double positive_fraction = 0.5;
  double min_size = 0;             // Proposals need sides longer than this.
  int train_pre_nms_top_k = 2000;  // For each level.
  int train_post_nms_top_k = 1000;
  double train_nms_iou = 0.7;
  int test_pre_nms_top_k = 1000;
  int test_post_nms_top_k = 1000;
  double test_nms_iou = 0.7;
  double smooth_l1_beta = 0;  // 0 is plain L1.
  double box_loss_weight = 1;
};

struct RoiAlignSpec {
  int sampling_ratio = 2;  // Fixed, not adaptive, so that the exported graph computes the same.
  bool aligned = true;     // false keeps the half-pixel shift that torchvision's models learned.
  int max_level = 5;       // The coarsest level that boxes are pooled from.
};

struct BoxHeadSpec {
  int pool_size = 7;
  int convs = 0;
  int conv_channels = 256;
  Norm norm = Norm::kNone;  // Of the convolutions.
  int fcs = 2;
  int fc_channels = 1024;
  double foreground_fraction = 0.25;  // Of rois_per_image; these also feed the mask head.
  double foreground_iou = 0.5;
  double background_iou_high = 0.5;
  double background_iou_low = 0;
  std::array<double, 4> delta_weights{10, 10, 5, 5};  // x, y, width, height.
  BoxLoss loss = BoxLoss::kSmoothL1;
  double smooth_l1_beta = 0;
  double box_loss_weight = 1;
};

struct MaskHeadSpec {
  int convs = 4;
  int channels = 256;
  Norm norm = Norm::kNone;
  double loss_weight = 1;
};

struct DetectionSpec {
  double score_threshold = 0.05;
  int pre_nms_top_k = 2048;  // Pairs of a box and a class that enter NMS.
  double nms_iou = 0.5;
  int max_detections = 100;
};

enum class SegmentationLoss { kCrossEntropy, kDice, kCrossDiceSum };
enum class OutputActivation { kSoftmax, kSigmoid };
enum class Initializer { kHeNormal, kHeUniform, kGlorotUniform };

struct UnetSpec {
  SegmentationLoss loss = SegmentationLoss::kCrossDiceSum;
  std::vector<double> class_weights;  // One for each class; empty weighs them alike.
  OutputActivation activation = OutputActivation::kSoftmax;  // Sigmoid: two classes, one channel.
  Norm norm = Norm::kBatch;                                  // Of the decoder.
  Initializer initializer = Initializer::kHeNormal;          // Of the decoder.
};

enum class Preset { kNone, kFast, kBalanced, kAccurate };

struct ModelSpec {
  std::string backbone = "resnet50";
  // imagenet, coco, none, a hub name, a weights file or a checkpoint of ours.
  std::string pretrained = "imagenet";
  std::string skip_pretrained;    // A regular expression: tensors of `pretrained` to leave out.
  std::optional<bool> freeze_bn;  // Statistics, scale and shift stay as loaded.
  bool train_bn_affine = false;   // Frees scale and shift of frozen BatchNorm.
  std::optional<std::vector<int>> freeze_blocks;  // 0 is the stem, 1 to 4 the stages.
  bool freeze_block_bn = true;   // false freezes only those blocks' convolutions, as TAO does.
  bool stride_in_1x1 = false;    // A bottleneck strides in its first convolution.
  bool all_projections = false;  // Every ResNet shortcut has a convolution.
  double bn_epsilon = 1e-5;
  double bn_momentum = 0.1;
  int input_channels = 3;  // Unless named, as the data has. Channel c has mean and deviation c % 3.
  std::array<double, 3> pixel_mean{123.675, 116.28, 103.53};  // RGB, of values from 0 to 255.
  std::array<double, 3> pixel_std{58.395, 57.12, 57.375};
  bool export_bgr = false;  // The exported model takes BGR, as TAO's UNet does.
  bool enable_qat = false;  // Train with INT8 rounding, and export the ranges learned.

  bool include_mask = true;
  int mask_resolution = 28;  // A multiple of 4; masks are pooled at half of it.
  int rois_per_image = 512;
  FpnSpec fpn;
  AnchorSpec anchors;
  RpnSpec rpn;
  RoiAlignSpec roi_align;
  BoxHeadSpec box_head;
  MaskHeadSpec mask_head;
  DetectionSpec detection;

  UnetSpec unet;

  std::string neck = "fpn";  // Mask R-CNN: makes the pyramid of the backbone's maps.
  // Mask R-CNN: further ROI heads by their registered name, each with its own keys as text.
  std::map<std::string, std::map<std::string, std::string>> heads;
  // Mask R-CNN: a model and a recipe that were chosen together, for the keys that are left open.
  std::optional<Preset> preset;
};

}  // namespace maskwright
