#include <tiffio.h>

#include <algorithm>
#include <system_error>

#include <maskwright/data/image/stack_writer.h>

namespace maskwright {

StackWriter::StackWriter(const std::filesystem::path& file, uint64_t most_bytes)
    : file_(file),
      tiff_(TIFFOpen(file_.path().c_str(), most_bytes < UINT32_MAX ? "w" : "w8"), TIFFClose) {
  require(tiff_ != nullptr);
}

void StackWriter::require(bool done) const {
  if (done) return;
  throw std::system_error(errno != 0 ? errno : EFBIG, std::generic_category(),
                          file_.output().string() + ": cannot write");
}

void StackWriter::add(const cv::Mat& page) {
  constexpr int kStripRows = 256;
  TIFF* out = tiff_.get();
  TIFFSetField(out, TIFFTAG_IMAGEWIDTH, page.cols);
  TIFFSetField(out, TIFFTAG_IMAGELENGTH, page.rows);
  TIFFSetField(out, TIFFTAG_SAMPLESPERPIXEL, page.channels());
  TIFFSetField(out, TIFFTAG_BITSPERSAMPLE, static_cast<int>(8 * page.elemSize1()));
  TIFFSetField(out, TIFFTAG_PHOTOMETRIC,
               page.channels() == 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK);
  TIFFSetField(out, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
  TIFFSetField(out, TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
  TIFFSetField(out, TIFFTAG_ZIPQUALITY, 1);
  TIFFSetField(out, TIFFTAG_ROWSPERSTRIP, kStripRows);
  errno = 0;
  for (int y = 0; y < page.rows; y += kStripRows) {
    // libtiff may write to it.
    cv::Mat strip = page.rowRange(y, std::min(y + kStripRows, page.rows)).clone();
    require(TIFFWriteEncodedStrip(out, y / kStripRows, strip.data,
                                  static_cast<tmsize_t>(strip.total() * strip.elemSize())) >= 0);
  }
  require(TIFFWriteDirectory(out) != 0);
}

void StackWriter::finish(std::string_view kind) {
  tiff_.reset();
  file_.publish(kind);  // No reader looks past the last page.
}

}  // namespace maskwright
