#include <cstring>
#include <stdexcept>
#include <type_traits>

#include <maskwright/eval/share.h>

namespace maskwright {
namespace {

constexpr uint32_t kShareVersion = 1;

struct Writer {
  std::string bytes;

  void copy(const void* data, size_t size) { bytes.append(static_cast<const char*>(data), size); }
  void need(size_t /*size*/) const {}
};

struct Reader {
  std::string_view bytes;

  void copy(void* data, size_t size) {
    need(size);
    bytes.remove_prefix(bytes.copy(static_cast<char*>(data), size));
  }
  void need(size_t size) const {
    if (size > bytes.size())
      throw std::runtime_error("a rank's share of the evaluation is cut off");
  }
};

template <typename... Numbers>
void pass(auto& stream, Numbers&... numbers) {
  static_assert((std::is_scalar_v<Numbers> && ...));
  (stream.copy(&numbers, sizeof numbers), ...);
}

void pass_size(auto& stream, auto& list) {
  uint64_t size = list.size();
  pass(stream, size);
  stream.need(size);
  list.resize(size);
}

void pass_numbers(auto& stream, auto& list) {
  pass_size(stream, list);
  if (!list.empty()) stream.copy(list.data(), list.size() * sizeof list[0]);
}

/// The one description of the layout, for reading and for writing.
void pass_share(auto& stream, Share& share) {
  uint32_t version = kShareVersion;
  pass(stream, version);
  if (version != kShareVersion)
    throw std::runtime_error("the ranks run different versions of Maskwright");
  pass(stream, share.found.task, share.rank, share.ranks, share.found.images, share.found.seconds,
       share.options.max_detections, share.options.masks, share.options.boundaries,
       share.found.confusion.classes);
  pass_numbers(stream, share.found.confusion.counts);
  pass_size(stream, share.found.detections);
  for (Detection& one : share.found.detections) {
    pass(stream, one.box.x, one.box.y, one.box.width, one.box.height, one.score, one.area,
         one.image, one.category);
    pass_numbers(stream, one.mask);
  }
  pass_size(stream, share.found.labelled);
  for (LabelledImage& one : share.found.labelled) {
    pass(stream, one.image, one.size.width, one.size.height, one.mean_iou);
    pass_numbers(stream, one.runs);
  }
}

}  // namespace

std::string to_bytes(Share share) {
  Writer writer;
  pass_share(writer, share);
  return std::move(writer.bytes);
}

Share share_from_bytes(std::string_view bytes) {
  Reader reader{bytes};
  Share share;
  pass_share(reader, share);
  return share;
}

}  // namespace maskwright
