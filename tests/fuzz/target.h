#pragma once

#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include <maskwright/core/log.h>

// The entry point that all fuzzers share. A parser may refuse its input; any other exception, and
// any report from a sanitizer, is a fault.
namespace maskwright {

/// Defined by each target.
void fuzz(std::string_view input);

/// A file of this name that holds `contents`, in a folder that lasts until the process ends.
inline std::filesystem::path as_file(std::string_view contents, const std::string& name) {
  static const struct Folder {
    std::filesystem::path path =
        std::filesystem::temp_directory_path() / fmt::format("maskwright-fuzz-{}", getpid());
    Folder() { std::filesystem::create_directory(path); }
    ~Folder() { std::filesystem::remove_all(path); }
  } folder;
  // Truncating instead would make ext4 write each version to the disk.
  std::filesystem::remove(folder.path / name);
  std::ofstream(folder.path / name, std::ios::binary) << contents;
  return folder.path / name;
}

inline void expect(bool holds) {
  if (!holds) std::abort();
}

}  // namespace maskwright

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  maskwright::set_log_level(maskwright::LogLevel::kError);
  try {
    maskwright::fuzz({reinterpret_cast<const char*>(data), size});
  } catch (const maskwright::InputError&) {
  }
  return 0;
}
