#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <maskwright/core/io/output_guard.h>
#include <maskwright/core/io/scratch_file.h>
#include <maskwright/eval/answers/frames.h>

namespace maskwright::answers {

/// objects.csv and counts.csv. A seal would be a row of the table, so a hidden file beside them
/// holds their checksums.
class Tables {
 public:
  /// Refuses if one would replace a file that is not an earlier run's.
  static void check(const InferenceOptions& options, OutputGuard& guard);

  /// The classes before `first_class` are background, and get no columns.
  Tables(const InferenceOptions& options, const std::vector<Input>& inputs, const Classes& classes,
         size_t first_class);

  /// In the order of the frames. With tracking, `place` is the frame's in its sequence, from 1, and
  /// `distinct` the objects of that sequence so far.
  void add(const Frame& frame, int64_t place, int64_t distinct);

  void finish();

 private:
  [[nodiscard]] std::string counts_header(const Classes& classes) const;

  const InferenceOptions& options_;
  std::vector<std::string> class_cells_;
  size_t first_class_;
  std::optional<ScratchFile> objects_, counts_;
};

}  // namespace maskwright::answers
