#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include <maskwright/core/io/files.h>
#include <maskwright/core/io/scratch_file.h>
#include <maskwright/core/io/seal.h>
#include <maskwright/core/text.h>

namespace maskwright {
namespace fs = std::filesystem;

ScratchFile::ScratchFile(fs::path output) : output_(std::move(output)) {
  const fs::path folder = fs::absolute(output_).parent_path();
  make_folder(folder);
  path_ = partial_name(folder);
  // Appending goes on from wherever another writer has left off.
  stream_.open(path_, std::ios::binary | std::ios::app);
  check();
}

ScratchFile::~ScratchFile() {
  std::error_code ignored;
  fs::remove(path_, ignored);
}

void ScratchFile::check() const {
  if (stream_) return;
  throw std::system_error(errno, std::generic_category(), output_.string() + ": cannot write");
}

void ScratchFile::append(std::string_view bytes) {
  stream_ << bytes;
  check();
  checksum_ = crc32_of(bytes, checksum_);
}

void ScratchFile::publish(std::string_view kind, std::string_view after) {
  stream_.close();
  check();
  std::ifstream contents(path_, std::ios::binary);
  std::string piece(size_t{1} << 20, '\0');
  uint32_t crc = 0;
  bool to_seal = !kind.empty();
  write_file(output_, [&]() -> std::optional<std::string_view> {
    if (!contents.eof()) {
      if (!contents.read(piece.data(), std::ssize(piece)) && !contents.eof())
        throw std::system_error(errno, std::generic_category(), path_.string() + ": cannot read");
      piece.resize(contents.gcount());
      crc = crc32_of(piece, crc);
      return piece;
    }
    if (!std::exchange(to_seal, false)) return std::nullopt;
    piece = seal_after(crc, kind, after.size()).append(after);
    return piece;
  });
}

}  // namespace maskwright
