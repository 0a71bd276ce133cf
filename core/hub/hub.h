#pragma once

#include <filesystem>
#include <string>

namespace maskwright {

/// The file that `name` stands for: itself if it is a path, or else the `model.safetensors` of that
/// Hugging Face repository (OWNER/NAME or OWNER/NAME@REVISION), which is downloaded once into the
/// hub's usual cache. `coco` is `coco_checkpoint()`.
[[nodiscard]] std::filesystem::path find_weights(const std::string& name);

}  // namespace maskwright
