#include <stdexcept>
#include <vector>

#include <maskwright/data/image/tiff.h>
#include <maskwright/data/image/tiff_file.h>

namespace maskwright {

std::string encode_tiff(const cv::Mat& samples, bool alpha) {
  const int depth = samples.depth();
  const int colors = samples.channels() - (alpha ? 1 : 0) == 3 ? 3 : 1;
  std::vector<uint16_t> extras(samples.channels() - colors, EXTRASAMPLE_UNSPECIFIED);
  if (alpha && !extras.empty()) extras.back() = EXTRASAMPLE_UNASSALPHA;

  TiffFile file;
  TIFF* tiff = file.get();
  TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, samples.cols);
  TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, samples.rows);
  TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, samples.channels());
  TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, static_cast<int>(8 * samples.elemSize1()));
  TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT,
               depth >= CV_32F                     ? SAMPLEFORMAT_IEEEFP
               : depth == CV_8U || depth == CV_16U ? SAMPLEFORMAT_UINT
                                                   : SAMPLEFORMAT_INT);
  TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, colors == 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK);
  TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
  TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE);
  TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, 64);
  if (!extras.empty()) {
    TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, static_cast<int>(extras.size()), extras.data());
  }
  for (int y = 0; y < samples.rows; ++y) {
    cv::Mat row = samples.row(y).clone();  // libtiff may write to it.
    if (TIFFWriteScanline(tiff, row.data, y, 0) < 0) {
      throw std::runtime_error("encode_tiff: " + file.state.complaint);
    }
  }
  return file.finish();
}

}  // namespace maskwright
