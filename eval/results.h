#pragma once

#include <filesystem>

#include <maskwright/data/dataset.h>
#include <maskwright/eval/evaluation.h>
#include <maskwright/runtime/detections.h>

// COCO results files: one list of {image_id, category_id, bbox, score, segmentation}.
namespace maskwright {

/// Detections of categories that `truth` lacks are left out, with a warning.
[[nodiscard]] Detections read_results(const std::filesystem::path& file, const Dataset& truth);

/// With the data set's own ids, and numbers that read back the same. `file_names` adds each
/// image's `file_name` and each `category_name` beside their ids.
void write_results(const std::filesystem::path& file, const Detections& detections,
                   const Dataset& dataset, bool file_names = false);

/// One entry of such a file.
void append_result(std::string& text, const Detection& detection, const ImageRecord& image,
                   const Classes& classes, bool file_names);

/// Masks are scored too where the results have them. The Evaluation has the figures and curves, but
/// not the detections.
[[nodiscard]] Evaluation score_results(const Dataset& truth, const std::filesystem::path& results,
                                       ScoreOptions options = {});

/// The same, against a COCO file.
[[nodiscard]] Evaluation score_files(const std::filesystem::path& truth,
                                     const std::filesystem::path& results,
                                     ScoreOptions options = {});

}  // namespace maskwright
