#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include <maskwright/eval/run_inference.h>

namespace maskwright::answers {

/// A file to predict on: an image, a stack or a video.
struct Input {
  std::filesystem::path file;
  std::filesystem::path name;         // From the deepest folder that holds them all.
  std::filesystem::path unique_name;  // No other has its stem, so outputs are named after it.
  int pages = 0;                      // Of a stack.
  bool video = false;
  int64_t sequence = 0;  // Numbered images that follow each other share one.

  [[nodiscard]] bool is_still() const { return pages == 0 && !video; }

  /// What the outputs for one frame are named after: stack-03.tif. Frames count from 1.
  [[nodiscard]] std::filesystem::path frame_name(int64_t frame) const;
};

/// How many images the model finds in a stack; 0 for a file of one.
[[nodiscard]] int pages_in(const std::filesystem::path& file, const Spec& spec);

/// In the order of their names, without what an earlier run wrote to the output folder.
[[nodiscard]] std::vector<Input> inputs_of(const InferenceOptions& options, const Spec& spec);

}  // namespace maskwright::answers
