#pragma once

#include <fmt/format.h>

#include <filesystem>
#include <map>
#include <string>

#include <maskwright/core/array.h>
#include <maskwright/core/error.h>

namespace maskwright {

struct Safetensors {
  Arrays tensors;
  std::map<std::string, std::string> metadata;
  std::map<std::string, std::string>
      other_types;       // Tensors that no Array can hold, and their types.
  bool resaved = false;  // The header is laid out as the safetensors library does it, not as we do.
};

/// A file that is cut off or has wrong bytes, as opposed to a sound one of another kind.
class DamagedFile : public InputError {
 public:
  template <typename... Args>
  explicit DamagedFile(fmt::format_string<Args...> format, Args&&... args)
      : InputError(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// The name of the first tensor that holds a NaN or an infinity; empty if there is none.
[[nodiscard]] std::string first_non_finite(const Arrays& tensors);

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
