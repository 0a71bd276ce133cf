#include <algorithm>

#include <maskwright/core/io/files.h>
#include <maskwright/core/limits.h>
#include <maskwright/core/log.h>
#include <maskwright/data/image/formats.h>
#include <maskwright/data/labels/id_image.h>
#include <maskwright/data/masks/run_writer.h>
#include <maskwright/data/semantic/coding.h>

namespace maskwright {
namespace {

bool has_palette(std::string_view bytes) {
  constexpr size_t kColorTypeAt = 9;
  const std::string_view header = is_png(bytes) ? find_png_chunk(bytes, "IHDR") : "";
  return header.size() > kColorTypeAt && header[kColorTypeAt] == 3;
}

}  // namespace

IdImage read_id_image(const std::string& file, int page) {
  const std::string bytes = read_file(file);
  if (is_jpeg(bytes)) {
    refuse("{}: is a JPEG, which cannot keep objects' numbers apart; save it as PNG or TIFF", file);
  }
  const cv::Mat samples = has_palette(bytes)
                              ? read_mask_file(file, 0, {}).pixels
                              : samples_of(decode_stored(bytes, file, {.page = page}));
  IdImage image{.deep = samples.elemSize1() > 1};
  std::vector<cv::Mat> planes;
  cv::split(samples, planes);
  const auto differ = [](const cv::Mat& a, const cv::Mat& b) {
    return cv::countNonZero(a != b) > 0;
  };
  for (const cv::Mat& plane : planes)
    image.colours |= &plane != planes.data() && differ(plane, planes[0]);
  if (image.colours && (image.deep || planes.size() != 3)) {
    refuse("{}: has {} channels or pages; a mask of ids needs one, or 8-bit colours", file,
           planes.size());
  }
  planes[0].convertTo(image.ids, CV_32S);
  if (samples.depth() == CV_32F || samples.depth() == CV_64F) {
    cv::Mat back;
    image.ids.convertTo(back, samples.depth());
    if (differ(back, planes[0])) {
      refuse("{}: has values that are not whole numbers; resize masks by nearest neighbour", file);
    }
  }
  for (size_t i = 1; image.colours && i < planes.size(); ++i) {
    cv::addWeighted(image.ids, 256, planes[i], 1, 0, image.ids, CV_32S);
  }
  return image;
}

std::map<int32_t, Rle> masks_by_id(const cv::Mat& ids, const std::string& file) {
  struct Growing {
    RunWriter writer;
    uint32_t end = 0;
  };
  std::map<int32_t, Growing> growing;
  const cv::Mat columns = ids.t();
  const auto* first = columns.ptr<int32_t>();
  const int32_t* last = first + columns.total();
  for (const int32_t *start = first, *end = first; start != last; start = end) {
    end = std::find_if(start, last, [&](int32_t id) { return id != *start; });
    if (*start <= 0) continue;
    Growing& mask = growing[*start];
    mask.writer.add(false, start - first - mask.end);
    mask.writer.add(true, end - start);
    mask.end = end - first;
    if (std::ssize(growing) > kMaxObjectsPerImage) {
      refuse("{}: has more ids than the limit of {} objects in an image; is it a photo?", file,
             kMaxObjectsPerImage);
    }
  }
  std::map<int32_t, Rle> masks;
  for (auto& [id, mask] : growing) {
    mask.writer.add(false, columns.total() - mask.end);
    masks.emplace(id, Rle{ids.rows, ids.cols, mask.writer.take()});
  }
  return masks;
}

}  // namespace maskwright
