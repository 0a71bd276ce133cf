#pragma once

#include <filesystem>
#include <vector>

#include <maskwright/data/formats/readers.h>

namespace maskwright {

/// The labels in a file, or those nearest the top of a folder: at least one part, all of one
/// format. Either none has a split, or one is for training. `images` may be empty. Refuses a path
/// that holds no labels, or two rival sets of them.
[[nodiscard]] std::vector<LabelPart> discover_labels(const std::filesystem::path& path,
                                                     const std::filesystem::path& images,
                                                     Faults& faults);

}  // namespace maskwright
