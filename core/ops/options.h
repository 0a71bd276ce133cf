#pragma once

// The options of the public ops and layers, apart from them for code that has no LibTorch.
namespace maskwright {

enum class Activation { kNone, kRelu, kSilu, kSigmoid, kGelu };

/// A box goes to level floor(4 + log2(sqrt(area) / 224) + 1e-6), held within the levels given.
/// There it is pooled as torchvision's roi_align does it.
struct RoiAlignOptions {
  int output_size = 7;
  int sampling_ratio = 2;  // Fixed, not adaptive, so that the exported graph computes the same.
  bool aligned = true;     // Shift by half a pixel; without it, sides are at least one pixel.
  int min_level = 2;       // The first level has stride 2^min_level, and each next one twice that.
};

}  // namespace maskwright
