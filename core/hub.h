#pragma once

#include <filesystem>
#include <string>

namespace maskwright {

/// The file that `name` stands for: itself if it is a path, or else the `model.safetensors` of that
/// Hugging Face repository (OWNER/NAME or OWNER/NAME@REVISION), which is downloaded once into the
/// hub's usual cache.
[[nodiscard]] std::filesystem::path find_weights(const std::string& name);

/// Whether `name` is written as a path rather than as a hub name or a keyword.
[[nodiscard]] bool looks_like_path(const std::string& name);

}  // namespace maskwright
