#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string_view>

namespace maskwright {

/// A hidden file in which an output grows that is too large for memory. It is removed at the end.
class ScratchFile {
 public:
  explicit ScratchFile(std::filesystem::path output);
  ~ScratchFile();
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;

  /// For a library or a program that writes it instead of `append`.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] const std::filesystem::path& output() const { return output_; }

  void append(std::string_view bytes);

  /// The `crc32_of` all that was appended.
  [[nodiscard]] uint32_t checksum() const { return checksum_; }

  /// Writes the output as `write_file` does. With a `kind`, its seal and `after` follow.
  void publish(std::string_view kind = {}, std::string_view after = {});

 private:
  void check() const;

  std::filesystem::path output_;
  std::filesystem::path path_;
  std::ofstream stream_;
  uint32_t checksum_ = 0;
};

}  // namespace maskwright
