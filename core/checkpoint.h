#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <maskwright/core/array.h>
#include <maskwright/core/category.h>
#include <maskwright/core/spec.h>

namespace maskwright {

inline constexpr int kCheckpointVersion = 1;

/// All that is needed to evaluate, prune, export or go on training a model: one safetensors file.
struct Checkpoint {
  Spec spec;
  Classes classes;
  Arrays weights;                            // By parameter and buffer name.
  Arrays training_state;                     // For resuming; empty in a finished model.
  std::map<std::string, std::string> notes;  // The step, the best score and the like.
};

/// Refuses a file that fails its checksum, and weights that are not finite.
[[nodiscard]] Checkpoint read_checkpoint(const std::filesystem::path& file);

/// The spec, the classes and the notes, without reading a tensor.
[[nodiscard]] Checkpoint read_checkpoint_header(const std::filesystem::path& file);

/// Replaces `file` in one step, once the new contents are on the disk. Refuses to replace the spec
/// or the data that the checkpoint came from.
void write_checkpoint(const std::filesystem::path& file, const Checkpoint& checkpoint);

/// Tells one of our checkpoints from any other safetensors file.
[[nodiscard]] bool is_checkpoint(const std::filesystem::path& file);

}  // namespace maskwright
