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

void write_file(const fs::path& file,
                const std::function<std::optional<std::string_view>()>& next) {
  if (fs::is_directory(file)) refuse("{}: is a folder; name a file to write", file.string());
  const fs::path folder = fs::absolute(file).parent_path();
  const fs::path partial =
      folder / fmt::format(".{}.{}.partial", file.filename().string(), getpid());
  std::error_code ignored;  // Opening the file reports what is wrong with its folder.
  fs::create_directories(folder, ignored);
  const std::unique_ptr<FILE, int (*)(FILE*)> stream(std::fopen(partial.c_str(), "wb"),
                                                     std::fclose);
  if (!stream)
    refuse("{}: cannot write: {}", file.string(), std::generic_category().message(errno));

  const auto check = [&](bool done) {
    const int cause = errno;
    if (!done)
      throw std::system_error(cause, std::generic_category(), file.string() + ": cannot write");
  };
  try {
    while (const auto piece = next()) {
      check(piece->empty() || std::fwrite(piece->data(), piece->size(), 1, stream.get()) == 1);
    }
    check(std::fflush(stream.get()) == 0 && ::fsync(fileno(stream.get())) == 0 &&
          std::rename(partial.c_str(), file.c_str()) == 0);
  } catch (...) {
    fs::remove(partial, ignored);
    throw;
  }
  sync_folder(folder);
}

void write_file(const fs::path& file, std::span<const std::string_view> pieces) {
  size_t index = 0;
  write_file(file,
             [&] { return index < pieces.size() ? std::optional(pieces[index++]) : std::nullopt; });
}

void write_file(const fs::path& file, std::string_view contents) {
  write_file(file, std::span<const std::string_view>(&contents, 1));
}

}  // namespace maskwright
