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

/// Refuses weights in another format (Keras, PyTorch, TAO) with what to use instead.
[[nodiscard]] Safetensors read_safetensors(const std::filesystem::path& file);

/// Checks the header against the file's size and reads no tensor.
[[nodiscard]] std::map<std::string, std::string> read_safetensors_metadata(
    const std::filesystem::path& file);

/// Why `file` holds no weights that we can read, and what to use instead, as far as its name and
/// its first bytes tell. Empty if nothing speaks against it.
[[nodiscard]] std::string foreign_weights_advice(const std::filesystem::path& file);

/// Replaces `file` in one step, once the new contents are on the disk.
void write_safetensors(const std::filesystem::path& file, const Safetensors& contents);

}  // namespace maskwright
