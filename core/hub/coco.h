#pragma once

#include <filesystem>

namespace maskwright {

/// torchvision's Mask R-CNN v2, which has learned COCO, as a checkpoint in our cache. The first
/// call fetches it from its makers, or from MASKWRIGHT_COCO_URL, and converts it.
[[nodiscard]] std::filesystem::path coco_checkpoint();

}  // namespace maskwright
