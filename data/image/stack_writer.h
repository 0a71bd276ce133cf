#pragma once

#include <opencv2/core.hpp>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

#include <maskwright/core/io/scratch_file.h>

struct tiff;

namespace maskwright {

/// A TIFF file of deflated pages, which appears with `finish`.
class StackWriter {
 public:
  /// `most_bytes` is what the file may grow to. Past 4 GB it takes BigTIFF, which fewer programs
  /// read.
  StackWriter(const std::filesystem::path& file, uint64_t most_bytes);

  /// page: grey or RGB, of 8 or 16 bits without sign.
  void add(const cv::Mat& page);

  /// Seals it as `kind`.
  void finish(std::string_view kind);

 private:
  void require(bool done) const;

  ScratchFile file_;
  std::unique_ptr<tiff, void (*)(tiff*)> tiff_;
};

}  // namespace maskwright
