#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <vector>

#include <maskwright/core/data_spec.h>
#include <maskwright/data/dataset.h>
#include <maskwright/data/faults.h>

// Labels in any format, recognized from a file or a folder. docs/labels.md lists the formats.
namespace maskwright {

/// Which images are meant where one path, such as YOLO's data.yaml, holds several splits.
enum class Split { kAll, kTrain, kVal, kTest };

/// The objects are finished, but the images are not yet checked. `images` may be empty; where the
/// labels hold several splits, it picks those whose images lie in it, and `split` picks among what
/// is left. Labels that lack such a split are read whole.
[[nodiscard]] Dataset read_label_set(const std::filesystem::path& labels,
                                     const std::filesystem::path& images, Faults& faults,
                                     Split split = Split::kAll,
                                     std::span<const std::string> attributes = {});

/// Each split by itself; just kAll where the labels have none.
[[nodiscard]] std::map<Split, Dataset> read_label_splits(const std::filesystem::path& labels,
                                                         const std::filesystem::path& images,
                                                         Faults& faults);

/// For work that needs no pixels, such as scoring: a COCO file's images are not looked for.
[[nodiscard]] Dataset read_truth(const std::filesystem::path& labels, Faults& faults,
                                 Split split = Split::kVal);

/// `val` and `test` are empty where the labels have no such split. UNet's folders of class masks
/// are given by `images` and `masks`, and all else by `annotations` and perhaps `images`.
struct LabelSplits {
  DataSource train;
  DataSource val;
  DataSource test;
};

/// Refuses a path that holds no labels, with the list of formats.
[[nodiscard]] LabelSplits find_label_sets(const std::filesystem::path& folder_or_file);

/// `labels` and the label files that it leads to, which no output may replace.
[[nodiscard]] std::vector<std::filesystem::path> label_files(const std::filesystem::path& labels);

}  // namespace maskwright
