#pragma once

#include <opencv2/core.hpp>

#include <filesystem>
#include <vector>

#include <maskwright/core/io/output_guard.h>
#include <maskwright/eval/answers/frames.h>

// A picture of each object's box, in a folder for each input: photo/3-cat.png for object 3, and
// clip/000012-3-cat.png in frame 12. `folder` holds those folders.
namespace maskwright::answers {

/// Refuses if a file that is not an earlier run's could be replaced.
void check_crops(const std::filesystem::path& folder, const std::vector<Input>& inputs,
                 OutputGuard& guard);

/// Removes an earlier run's, which would pass for this one's.
void clear_crops(const std::filesystem::path& folder, const std::vector<Input>& inputs);

/// Any thread may call it.
void write_crops(const std::filesystem::path& folder, const Frame& frame, const cv::Mat& picture,
                 const Classes& classes);

}  // namespace maskwright::answers
