#pragma once

#include <filesystem>

namespace maskwright {

enum class LabelOutput { kCoco, kYolo, kLabelMe };

/// Writes labels of any format into `folder` as another, with their splits and with links to their
/// images. `images` may be empty. Nothing is written if any file is in the way.
void convert_labels(const std::filesystem::path& labels, const std::filesystem::path& images,
                    const std::filesystem::path& folder, LabelOutput format);

}  // namespace maskwright
