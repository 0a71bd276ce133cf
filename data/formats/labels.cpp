#include <maskwright/core/log.h>
#include <maskwright/data/formats/coco.h>
#include <maskwright/data/formats/labels.h>

namespace maskwright {
namespace fs = std::filesystem;

Dataset read_label_set(const fs::path& labels, const fs::path& images, Faults& faults,
                       Split /*split*/) {
  return read_coco(labels, images.empty() ? labels.parent_path() : images, faults);
}

Dataset read_truth(const fs::path& labels, Faults& faults) { return read_coco(labels, {}, faults); }

LabelSplits find_label_sets(const fs::path& folder_or_file) {
  std::error_code ignored;
  if (fs::is_regular_file(folder_or_file, ignored)) return {{.annotations = folder_or_file}};
  const auto source = [&](const char* name) -> DataSource {
    if (!fs::exists(folder_or_file / name, ignored)) return {};
    const fs::path images = folder_or_file / "images";
    return {.annotations = folder_or_file / name,
            .images = fs::exists(images, ignored) ? images : folder_or_file};
  };
  LabelSplits splits{source("train.json"), source("val.json"), source("test.json")};
  if (!is_given(splits.train)) splits.train = source("annotations.json");
  if (!is_given(splits.train)) {
    refuse("{}: holds no COCO file named train.json or annotations.json", folder_or_file.string());
  }
  return splits;
}

}  // namespace maskwright
