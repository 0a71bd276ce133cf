#pragma once

#include <cstdint>
#include <filesystem>

namespace maskwright {

struct ShapesOptions {
  int train_images = 400;
  int val_images = 40;
  int height = 128;
  int width = 128;
  int max_objects = 4;  // In one image; each has at least one.
  uint64_t seed = 1;
};

/// Draws circles, squares and triangles of random colour, size and angle, and writes:
///   images/train/0001.png, images/val/0401.png, ...
///   train.json, val.json                          COCO polygons; file names are relative to
///   images/ masks/train/0001.png, masks/val/0401.png, ... 0 background, 1 circle, 2 square, 3
///   triangle
void write_shapes(const std::filesystem::path& folder, const ShapesOptions& options = {});

}  // namespace maskwright
