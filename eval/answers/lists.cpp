#include <utility>

#include <maskwright/data/formats/coco.h>
#include <maskwright/eval/answers/lists.h>
#include <maskwright/eval/results.h>

namespace maskwright::answers {
namespace fs = std::filesystem;
namespace {

constexpr const char* kIndex = "index";  // The kind of its seal.

}  // namespace

bool is_unsealed_index(std::string_view text) {
  return text.starts_with(kUnsealedCocoStart) && text.ends_with("\"annotations\": [\n\n]}\n");
}

void Lists::check(const fs::path& results, const fs::path& index, OutputGuard& guard) {
  guard.check_derived(results, [](std::string_view text) {
    return text == "[]\n" || text.starts_with("[\n{\"image_id\": ");
  });
  guard.check_derived(index, sealed_as(kIndex, is_unsealed_index));
}

Lists::Lists(const fs::path& results, const fs::path& index, const Classes& classes)
    : classes_(classes) {
  if (!results.empty()) results_.emplace(results).append("[");
  if (index.empty()) return;
  index_.emplace(index);
  index_json_.object(JsonLayout::kRows).key("categories").list(JsonLayout::kLines);
  for (const Category& category : classes)
    index_json_.object().member("id", category.id).member("name", category.name).end();
  index_json_.end().key("images").list(JsonLayout::kLines);
}

void Lists::add(const Frame& frame, const ImageRecord& image) {
  if (results_) {
    std::string text;
    for (const Detection& detection : frame.prediction.detections) {
      text += std::exchange(has_results_, true) ? ",\n" : "\n";
      append_result(text, detection, image, classes_, true);
    }
    results_->append(text);
  }
  if (!index_) return;
  index_json_.object().member("id", image.id).member("file_name", image.name);
  index_json_.member("height", image.height).member("width", image.width).end();
  index_->append(std::exchange(index_text_, {}));
}

void Lists::finish() {
  if (results_) {
    results_->append(has_results_ ? "\n]\n" : "]\n");
    results_->publish();
  }
  if (!index_) return;
  index_json_.end().key("annotations").list().end().key("info").object().key("description");
  index_->append(index_text_ + '"');  // The seal is the description.
  index_->publish(kIndex, "\"}}\n");
}

}  // namespace maskwright::answers
