#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include <maskwright/core/io/json_writer.h>
#include <maskwright/core/io/output_guard.h>
#include <maskwright/core/io/scratch_file.h>
#include <maskwright/eval/answers/frames.h>

namespace maskwright::answers {

/// As release 0.1 wrote images.json.
[[nodiscard]] bool is_unsealed_index(std::string_view text);

/// results.json, and images.json, which says what its ids mean. An empty path is not written.
class Lists {
 public:
  /// Refuses if one would replace a file that is not an earlier run's.
  static void check(const std::filesystem::path& results, const std::filesystem::path& index,
                    OutputGuard& guard);

  Lists(const std::filesystem::path& results, const std::filesystem::path& index,
        const Classes& classes);

  /// In the order of the frames.
  void add(const Frame& frame, const ImageRecord& image);

  void finish();

 private:
  const Classes& classes_;
  std::optional<ScratchFile> results_, index_;
  bool has_results_ = false;
  std::string index_text_;  // What is not yet in the file.
  JsonWriter index_json_{index_text_};
};

}  // namespace maskwright::answers
