#pragma once

#include <opencv2/core.hpp>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include <maskwright/core/io/seal.h>
#include <maskwright/eval/draw.h>
#include <maskwright/runtime/predict.h>

namespace maskwright {

/// The files that an image, a folder or a glob stands for, sorted. Refuses to find none.
[[nodiscard]] std::vector<std::filesystem::path> find_images(const std::filesystem::path& images);

/// One more file for each image, of the caller's making.
struct SideFiles {
  std::filesystem::path folder;  // In `InferenceOptions::output`.
  std::string extension;
  Recognizer is_ours;
  /// Called on any thread. `name` is a relative path with the image's extension.
  std::function<std::string(const std::filesystem::path& name, cv::Size, const Prediction&)>
      contents;
};

struct InferenceOptions {
  std::vector<std::filesystem::path> images;
  std::filesystem::path output;  // A folder.

  // In `output`. An empty one is not written.
  std::filesystem::path overlays = "overlays";     // A folder of pictures.
  std::filesystem::path masks = "masks";           // UNet: a folder of PNG files of class indices.
  std::filesystem::path results = "results.json";  // Mask R-CNN: COCO results, of every score.
  std::filesystem::path index = "images.json";     // Mask R-CNN: what the ids in `results` mean.
  std::filesystem::path annotations;  // A COCO data set of what passes `draw.threshold`, for CVAT.

  DrawOptions draw;
  Classes classes;  // Names to show instead of the model's; empty keeps them.

  int mask_factor = 1;  // What the class indices in `masks` are multiplied by.
  std::optional<SideFiles> side_files;
  std::vector<std::filesystem::path> also_read;  // By the caller, so that no output replaces them.

  /// Told the images done so far and their total, on the calling thread.
  std::function<void(int64_t done, int64_t total)> progress;
};

struct InferenceSummary {
  int64_t images = 0;      // That were read.
  int64_t unreadable = 0;  // Each is logged.
  int64_t objects = 0;     // That pass `draw.threshold`.
  double seconds = 0;
};

/// Predicts on every image and writes the files. Refuses only if no image can be read.
InferenceSummary run_inference(Predictor& predictor, const InferenceOptions& options);

}  // namespace maskwright
