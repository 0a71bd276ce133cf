#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <fstream>
#include <memory>
#include <sstream>
#include <system_error>

#include <maskwright/core/files.h>
#include <maskwright/core/log.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

void sync_folder(const fs::path& folder) {
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY);
  if (descriptor < 0) return;
  ::fsync(descriptor);
  ::close(descriptor);
}

}  // namespace

std::string read_file(const fs::path& file) {
  if (fs::is_directory(file)) refuse("{}: is a folder, not a file", file.string());
  std::ifstream stream(file, std::ios::binary);
  if (!stream) refuse("{}: {}", file.string(), std::generic_category().message(errno));
  std::ostringstream contents;
  contents << stream.rdbuf();
  return std::move(contents).str();
}

void write_file(const fs::path& file, std::span<const std::string_view> pieces) {
  const fs::path folder = fs::absolute(file).parent_path();
  const fs::path partial =
      folder / fmt::format(".{}.{}.partial", file.filename().string(), getpid());
  std::error_code ignored;  // Opening the file reports what is wrong with its folder.
  fs::create_directories(folder, ignored);
  const std::unique_ptr<FILE, int (*)(FILE*)> stream(std::fopen(partial.c_str(), "wb"),
                                                     std::fclose);
  if (!stream)
    refuse("{}: cannot write: {}", file.string(), std::generic_category().message(errno));

  bool written = true;
  for (const std::string_view piece : pieces) {
    written = written && std::fwrite(piece.data(), 1, piece.size(), stream.get()) == piece.size();
  }
  written = written && std::fflush(stream.get()) == 0 && ::fsync(fileno(stream.get())) == 0 &&
            std::rename(partial.c_str(), file.c_str()) == 0;
  if (!written) {
    const int cause = errno;
    fs::remove(partial, ignored);
    throw std::system_error(cause, std::generic_category(), file.string() + ": cannot write");
  }
  sync_folder(folder);
}

void write_file(const fs::path& file, std::string_view contents) {
  write_file(file, std::span<const std::string_view>(&contents, 1));
}

}  // namespace maskwright
