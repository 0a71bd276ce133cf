#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include <maskwright/data/faults.h>
#include <maskwright/data/formats/labels.h>

namespace maskwright {

/// The splits of one data set, with one list of classes. Images have names that stay in a folder.
using SplitSets = std::map<Split, Dataset>;

/// One file of a conversion, by its path in the output folder.
struct PlannedFile {
  std::string name;
  std::string image;                  // For an image, the file that it is linked to.
  std::function<std::string()> text;  // For labels, the contents. It refers to the SplitSets.
};

using Plan = std::vector<PlannedFile>;

/// "train/", or nothing for Split::kAll.
[[nodiscard]] std::string folder_of(Split split);

/// The start of all the images' names, up to a slash.
[[nodiscard]] size_t shared_start(const Dataset& dataset);

/// Each warns of what its format cannot hold.
[[nodiscard]] Plan plan_yolo(const SplitSets& sets, Faults& faults);
[[nodiscard]] Plan plan_labelme(const SplitSets& sets, Faults& faults);

}  // namespace maskwright
