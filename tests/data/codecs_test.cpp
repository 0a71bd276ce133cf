#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include <maskwright/data/image/codecs.h>
#include <maskwright/data/image/formats.h>
#include <maskwright/tests/support/catch.h>

using namespace maskwright;
using namespace std::string_literals;

namespace {

cv::Mat noise(cv::RNG& random, int type) {
  cv::Mat image(random.uniform(1, 40), random.uniform(1, 40), type);
  random.fill(image, cv::RNG::UNIFORM, 0, image.depth() == CV_8U ? 256 : 65536);
  return image;
}

std::string opencv_file(const std::string& extension, const cv::Mat& bgr,
                        const std::vector<int>& settings = {}) {
  std::vector<uint8_t> bytes;
  REQUIRE(cv::imencode(extension, bgr, bytes, settings));
  return {bytes.begin(), bytes.end()};
}

std::string little_endian(std::initializer_list<int64_t> numbers, int length) {
  std::string bytes;
  for (const int64_t number : numbers) {
    for (int i = 0; i < length; ++i) bytes += static_cast<char>(number >> (8 * i));
  }
  return bytes;
}

std::string random_bytes(cv::RNG& random, size_t count) {
  std::string bytes(count, 0);
  for (char& byte : bytes) byte = static_cast<char>(random.next());
  return bytes;
}

/// Of 7 by 3 pixels. `table` is the palette or the masks.
std::string bmp(int height, int bits, int compression, const std::string& table,
                const std::string& pixels) {
  const auto start = static_cast<int64_t>(54 + table.size());
  return "BM" + little_endian({start + std::ssize(pixels), 0, start, 40, 7, height}, 4) +
         little_endian({1, bits}, 2) + little_endian({compression, 0, 0, 0, 0, 0}, 4) + table +
         pixels;
}

std::vector<std::string> sample_files() {
  cv::RNG random(7);
  std::vector<std::string> files;
  for (const int type : {CV_8UC1, CV_8UC3, CV_8UC4, CV_16UC1, CV_16UC3, CV_16UC4}) {
    const cv::Mat image = noise(random, type);
    files.push_back(opencv_file(".png", image));
    if (image.depth() == CV_8U) files.push_back(opencv_file(".webp", image));
    if (image.channels() == 4) continue;
    if (image.depth() == CV_8U) files.push_back(opencv_file(".bmp", image));
    for (const int binary : {0, 1})
      files.push_back(opencv_file(".pnm", image, {cv::IMWRITE_PXM_BINARY, binary}));
  }
  const cv::Mat bits = noise(random, CV_8UC1) > 127;
  files.push_back(opencv_file(".png", bits, {cv::IMWRITE_PNG_BILEVEL, 1}));
  for (const int binary : {0, 1})
    files.push_back(opencv_file(".pbm", bits, {cv::IMWRITE_PXM_BINARY, binary}));
  files.push_back(opencv_file(".webp", noise(random, CV_8UC3), {cv::IMWRITE_WEBP_QUALITY, 80}));
  files.emplace_back("P2\n# a comment\n2 2 # another\n15\n0 5\n10 15\n");
  for (const int depth : {1, 4, 8, 16, 24, 32}) {
    const std::string palette = random_bytes(random, depth <= 8 ? 4 << depth : 0);
    for (const int height : {3, -3})
      files.push_back(bmp(height, depth, 0, palette, random_bytes(random, 84)));
  }
  files.push_back(bmp(3, 16, 3, little_endian({0xf800, 0x7e0, 0x1f}, 4), random_bytes(random, 48)));
  files.push_back(bmp(3, 8, 1, random_bytes(random, 1024),
                      "\4\11\0\3\1\2\3\0\0\0\2\7\0\2\2\0\3\5\0\0\7\6\0\1"s));
  files.push_back(
      bmp(3, 4, 2, random_bytes(random, 64), "\4\x12\0\3\x34\x50\0\0\7\x67\0\0\7\x89\0\0\0\1"s));
  return files;
}

}  // namespace

TEST_CASE("images decode to what OpenCV's codecs give") {
  for (const std::string& file : sample_files()) {
    for (const bool alpha : {false, true}) {
      CAPTURE(file.substr(0, 2), file.size(), alpha);
      const cv::Mat wanted = decode_with_opencv(file, "a", alpha);
      const cv::Mat ours = decode_stored(file, "a", {.alpha = alpha}).samples;
      REQUIRE(ours.size() == wanted.size());
      REQUIRE(ours.type() == wanted.type());
      CHECK(cv::norm(ours, wanted, cv::NORM_INF) == 0);
    }
  }
}

TEST_CASE("a damaged image decodes or is refused") {
  cv::RNG random(3);
  int refused = 0;
  for (const std::string& file : sample_files()) {
    for (int trial = 0; trial < 40; ++trial) {
      const int size = static_cast<int>(file.size());
      std::string damaged = trial % 2 == 0 ? file : file.substr(0, random.uniform(1, size));
      damaged[random.uniform(0, std::min(static_cast<int>(damaged.size()), 90))] ^=
          static_cast<char>(1 << random.uniform(0, 4));
      try {
        const StoredImage image = decode_stored(damaged, "a");
        CHECK(!image.samples.empty());
      } catch (const InputError&) {
        ++refused;
      }
    }
  }
  CHECK(refused > 400);
}

TEST_CASE("PNG and JPEG files are OpenCV's to the byte") {
  cv::RNG random(5);
  for (const int type : {CV_8UC1, CV_8UC3, CV_16UC1, CV_16UC3}) {
    cv::Mat image;
    cv::resize(noise(random, type), image, {301, 203});
    cv::Mat bgr = image.clone();
    if (image.channels() == 3) cv::cvtColor(image, bgr, cv::COLOR_RGB2BGR);
    CHECK((encode_image(image, ".png") == opencv_file(".png", bgr)));
    CHECK(
        (encode_image(image, ".jpg") == opencv_file(".jpg", bgr, {cv::IMWRITE_JPEG_QUALITY, 92})));
    CHECK((encode_image(image, ".tif") == opencv_file(".tif", bgr)));
  }
}
