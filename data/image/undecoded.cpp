#include <array>

#include <maskwright/core/log.h>
#include <maskwright/data/image/formats.h>

namespace maskwright {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t at;
  std::string_view bytes;
  std::string_view what;
};

constexpr auto kOtherFormats =
    std::to_array<Signature>({{0, "GIF8", "a GIF"},
                              {4, "ftyphei", "a HEIC image"},
                              {4, "ftypmif1", "a HEIF image"},
                              {4, "ftypavi", "an AVIF image"},
                              {4, "ftyp", "a video"},
                              {0, "\xff\x0a", "a JPEG XL image"},
                              {4, "JXL ", "a JPEG XL image"},
                              {4, "jP  ", "a JPEG 2000 image"},
                              {0, "\x76\x2f\x31\x01", "an OpenEXR image"},
                              {128, "DICM", "a DICOM file"},
                              {0, "SIMPLE  =", "a FITS file"},
                              {0, "ZISRAWFILE", "a CZI file"},
                              {0, "\xda\xce\xbe\x0a", "an ND2 file"},
                              {0, "\x89HDF", "an HDF5 file"},
                              {0, "\x93NUMPY", "a NumPy array"},
                              {0, "8BPS", "a Photoshop file"},
                              {0, "%PDF", "a PDF"}});

constexpr auto kStandIns = std::to_array<Signature>(
    {{0, "version https://git-lfs", "is Git LFS's pointer to the image; run git lfs pull"},
     {0, "<", "holds HTML or XML, and no image; download it again"},
     {0, "\0\5\26\7"sv, "holds macOS's notes on an image, and not the image"}});

bool has(std::string_view bytes, const Signature& signature) {
  return bytes.size() >= signature.at && bytes.substr(signature.at).starts_with(signature.bytes);
}

}  // namespace

void refuse_undecoded(std::string_view bytes, const std::string& name) {
  const bool pnm = bytes.size() > 2 && bytes[0] == 'P' && bytes[1] >= '1' && bytes[1] <= '7';
  const bool webp = has(bytes, {8, "WEBP"});
  if (!find_webp_chunk(bytes, "ANIM").empty()) {
    refuse("{}: is an animated WebP; save its frames as images", name);
  }
  constexpr uint64_t kFirstPackedBmp = 4;  // From here, the pixels are a JPEG, a PNG or CMYK.
  const bool bmp = bytes.starts_with("BM");
  if (bmp && number_at(bytes, 14, 4, false) >= 40 &&
      number_at(bytes, 30, 4, false) - kFirstPackedBmp < 10) {
    refuse("{}: is a BMP whose compression is not read; save it as PNG", name);
  }
  if (is_png(bytes) && bytes.substr(0, 16).ends_with("CgBI")) {
    refuse("{}: is Apple's own kind of PNG; save it as a plain one", name);
  }
  if (is_png(bytes) || bmp || pnm || webp) refuse("{}: the image is damaged; copy it again", name);
  for (const Signature& format : kOtherFormats) {
    if (!has(bytes, format)) continue;
    refuse("{}: is {}, which is not read; save it as PNG, JPEG or TIFF", name, format.what);
  }
  for (const Signature& other : kStandIns) {
    if (has(bytes, other)) refuse("{}: {}", name, other.what);
  }
  refuse("{}: is not an image of a format that is read (JPEG, PNG, TIFF, BMP, WebP or PNM)", name);
}

}  // namespace maskwright
