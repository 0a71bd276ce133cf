#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace maskwright {

/// A file's bytes, of which only those looked at are read. Pipes are read whole.
class MappedFile {
 public:
  enum class Access { kSequential, kSparse };

  /// Throws an InputError that names a missing or unreadable file.
  MappedFile(const std::filesystem::path& file, Access access);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  [[nodiscard]] std::string_view bytes() const { return bytes_; }

  /// Gives back the memory of the bytes before `offset`. They stay readable.
  void release_before(size_t offset);

 private:
  std::string_view bytes_;
  void* mapping_ = nullptr;
  size_t released_ = 0;
  std::string copy_;
};

}  // namespace maskwright
