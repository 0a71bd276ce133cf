#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include <maskwright/core/io/seal.h>
#include <maskwright/core/spec.h>

namespace maskwright {

/// `spec.origins`, and the data that the spec names.
[[nodiscard]] Origins origins_of(const Spec& spec);

/// Decides which files a command may write. Ask it about each before the work starts: it refuses
/// what the command reads, the data that its model or spec names, a file that cannot be written,
/// and one file for two outputs. An empty path stands for an output that is not wanted.
class OutputGuard {
 public:
  explicit OutputGuard(Origins inputs = {}) : inputs_(std::move(inputs)) {}

  /// For a file that the user named as the output. In a folder of the data's images, it may replace
  /// only an image that `is_ours`.
  void check_named(const std::filesystem::path& file, const Recognizer& is_ours = {});

  /// For a file whose name we chose. It may replace only one that `is_ours`.
  void check_derived(const std::filesystem::path& file, const Recognizer& is_ours);

  /// Whether `file` is neither an input nor a file that `is_ours` rejects.
  [[nodiscard]] bool may_replace(const std::filesystem::path& file, const Recognizer& is_ours);

 private:
  using Identity = std::pair<uint64_t, uint64_t>;  // Device and inode.

  [[nodiscard]] bool is_input(const std::filesystem::path& file, const Recognizer& is_ours);
  void find_inputs();

  Origins inputs_;
  bool found_ = false;  // They are looked up only once an output turns out to exist.
  std::set<Identity> files_, image_folders_, mask_folders_, label_folders_;
  std::set<std::filesystem::path> outputs_;
};

/// Whether `file` is there, is not empty, and `is_ours`.
[[nodiscard]] bool is_recognized(const std::filesystem::path& file, const Recognizer& is_ours);

/// What `check_derived` throws for someone else's file.
[[noreturn]] void refuse_to_replace(const std::filesystem::path& file);

/// By the name: one of the formats that we read.
[[nodiscard]] bool has_image_extension(const std::filesystem::path& file);

}  // namespace maskwright
