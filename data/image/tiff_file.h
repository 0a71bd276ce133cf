#pragma once

#include <tiffio.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace maskwright {

/// libtiff's handle for a file in memory. Its messages are kept, and not printed.
class TiffFile {
 public:
  /// For reading. `bytes` must outlive it.
  explicit TiffFile(std::string_view bytes);
  /// For writing.
  TiffFile();
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  /// Null if the file could not be opened.
  [[nodiscard]] TIFF* get() const { return handle_.get(); }

  /// A tag of one number, or what TIFF takes in its absence.
  template <typename Number>
  [[nodiscard]] Number tag(uint32_t tag, Number otherwise = 0) const {
    TIFFGetFieldDefaulted(get(), tag, &otherwise);
    return otherwise;
  }

  /// A tag of text, whether libtiff knows it or not; empty in its absence.
  [[nodiscard]] std::string text(uint32_t tag) const;

  /// Closes the file, and gives what was written.
  [[nodiscard]] std::string finish();

  struct State {
    std::string_view bytes;
    std::string written;
    uint64_t at = 0;
    uint64_t shift = 0;     // Added to every place that is read.
    bool ran_out = false;   // A read went past the end.
    bool made_up = false;   // A decoder filled in pixels that it could not read.
    std::string complaint;  // The first.
  } state;

 private:
  void open(const char* mode);

  std::unique_ptr<TIFF, void (*)(TIFF*)> handle_{nullptr, TIFFClose};
};

}  // namespace maskwright
