#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include <maskwright/core/io/files.h>
#include <maskwright/core/threads.h>
#include <maskwright/data/ids.h>
#include <maskwright/eval/results.h>

namespace maskwright {
namespace {

void append_result(std::string& text, const Detection& detection, const Dataset& dataset,
                   bool file_names) {
  const ImageRecord& image = dataset.images[detection.image];
  const Box& box = detection.box;
  const auto out = std::back_inserter(text);
  fmt::format_to(out,
                 R"({{"image_id": {}, "category_id": {}, "bbox": [{}, {}, {}, {}], "score": {})",
                 id_json(image.id), id_json(dataset.classes[detection.category].id), box.x, box.y,
                 box.width, box.height, detection.score);
  if (file_names) fmt::format_to(out, R"(, "file_name": {})", id_json({image.name, true}));
  if (!detection.mask.empty()) {
    fmt::format_to(out, R"(, "segmentation": {{"size": [{}, {}], "counts": {}}})", image.height,
                   image.width, id_json({detection.mask, true}));
  }
  text += '}';
}

}  // namespace

void write_results(const std::filesystem::path& file, const Detections& detections,
                   const Dataset& dataset, bool file_names) {
  constexpr size_t kPart = 4096;
  std::vector<std::string> parts((detections.size() + kPart - 1) / kPart);
  parallel_for(parts.size(), [&](size_t part) {
    for (size_t i = part * kPart; i < std::min((part + 1) * kPart, detections.size()); ++i) {
      parts[part] += i == 0 ? "\n" : ",\n";
      append_result(parts[part], detections[i], dataset, file_names);
    }
  });
  std::vector<std::string_view> pieces{"["};
  pieces.insert(pieces.end(), parts.begin(), parts.end());
  pieces.emplace_back(parts.empty() ? "]\n" : "\n]\n");
  write_file(file, pieces);
}

}  // namespace maskwright
