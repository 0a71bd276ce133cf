#include <algorithm>
#include <array>

#include <maskwright/core/io/files.h>
#include <maskwright/core/io/json_writer.h>
#include <maskwright/core/threads.h>
#include <maskwright/eval/results.h>

namespace maskwright {

void append_result(std::string& text, const Detection& detection, const ImageRecord& image,
                   const Classes& classes, bool file_names) {
  JsonWriter json(text);
  const Box& box = detection.box;
  json.object().member("image_id", image.id).member("category_id", classes[detection.category].id);
  json.member("bbox", std::array{box.x, box.y, box.width, box.height})
      .member("score", detection.score);
  if (file_names) {
    json.member("file_name", image.name);
    json.member("category_name", classes[detection.category].name);
  }
  if (!detection.extras.empty()) {
    json.key("extras").object();
    for (const auto& [name, values] : detection.extras) json.member(name, values);
    json.end();
  }
  if (!detection.mask.empty()) {
    json.key("segmentation").object().member("size", std::array{image.height, image.width});
    json.member("counts", detection.mask).end();
  }
  json.end();
}

void write_results(const std::filesystem::path& file, const Detections& detections,
                   const Dataset& dataset, bool file_names) {
  constexpr size_t kPart = 4096;
  std::vector<std::string> parts((detections.size() + kPart - 1) / kPart);
  parallel_for(parts.size(), [&](size_t part) {
    for (size_t i = part * kPart; i < std::min((part + 1) * kPart, detections.size()); ++i) {
      parts[part] += i == 0 ? "\n" : ",\n";
      append_result(parts[part], detections[i], dataset.images[detections[i].image],
                    dataset.classes, file_names);
    }
  });
  std::vector<std::string_view> pieces{"["};
  pieces.insert(pieces.end(), parts.begin(), parts.end());
  pieces.emplace_back(parts.empty() ? "]\n" : "\n]\n");
  write_file(file, pieces);
}

}  // namespace maskwright
