#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <maskwright/core/array.h>

namespace maskwright {

struct Safetensors {
  Arrays tensors;
  std::map<std::string, std::string> metadata;
};

[[nodiscard]] Safetensors read_safetensors(const std::filesystem::path& file);

/// Replaces `file` in one step, once the new contents are on the disk.
void write_safetensors(const std::filesystem::path& file, const Safetensors& contents);

}  // namespace maskwright
