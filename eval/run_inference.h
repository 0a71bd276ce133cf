#pragma once

#include <opencv2/core.hpp>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include <maskwright/core/io/seal.h>
#include <maskwright/data/convert/convert.h>
#include <maskwright/eval/draw.h>
#include <maskwright/runtime/predict.h>

namespace maskwright {

/// The files that an image, a video, a folder or a glob stands for, sorted as numbers are. A folder
/// stands for its videos only if it holds no images. Refuses to find none.
[[nodiscard]] std::vector<std::filesystem::path> find_images(const std::filesystem::path& images);

/// For `OpenOptions::images`: how many these files hold, or 0 if a video or a stack is among them.
[[nodiscard]] int64_t images_expected(const std::vector<std::filesystem::path>& files);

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
  std::vector<std::filesystem::path> images;  // And TIFF stacks, and videos.
  std::filesystem::path output;               // A folder.

  // In `output`. An empty one is not written.
  std::filesystem::path overlays = "overlays";     // A folder of pictures and videos.
  std::filesystem::path masks = "masks";           // UNet: a folder of images of class indices.
  std::filesystem::path results = "results.json";  // Mask R-CNN: COCO results, of every score.
  std::filesystem::path index = "images.json";     // Mask R-CNN: what the ids in `results` mean.
  std::filesystem::path annotations;  // The objects as labels to correct: a file, or else a folder.

  DrawOptions draw;  // Its threshold tells objects from other detections, in every output.
  Classes classes;   // Names to show instead of the model's; empty keeps them.

  int mask_factor = 1;  // What the class indices in `masks` are multiplied by.
  std::optional<SideFiles> side_files;
  std::vector<std::filesystem::path> also_read;  // By the caller, so that no output replaces them.

  /// Told the images done so far and their total, on the calling thread. For a video the total is
  /// an estimate, and counts only once its turn has come.
  std::function<void(int64_t done, int64_t total)> progress;

  /// One for each class, as `thresholds_of` gives them. If there are any, they replace `draw`'s.
  std::vector<double> thresholds;

  // In `output`, likewise.
  std::filesystem::path objects = "objects.csv";  // A row for each object.
  std::filesystem::path counts = "counts.csv";    // A row for each image.
  std::filesystem::path crops;                    // A folder with a picture of each object.
  std::filesystem::path id_masks;                 // A folder of images of object ids.
  LabelOutput annotation_format = LabelOutput::kCoco;

  double pixel_size = 1;  // A pixel's side, in the unit of the tables.
  bool track = false;     // Ids last through a video, a stack or a row of numbered images.
  bool stacks = false;    // A stack's overlays and masks are stacks too, not a file for each page.

  /// Asked often, on the calling thread. Once it is true, the files are ended with what is done.
  std::function<bool()> stop;
};

struct InferenceSummary {
  int64_t images = 0;      // That were read; each page and frame counts.
  int64_t unreadable = 0;  // Each is logged.
  int64_t objects = 0;     // That pass their threshold.
  double seconds = 0;
  int64_t distinct = 0;   // With `track`: the ids given,
  int64_t sequences = 0;  // in so many videos, stacks and rows of images.
  bool stopped = false;   // Before the end, by `stop`.
};

/// Predicts on every image and writes the files. Refuses only if no image can be read.
InferenceSummary run_inference(Predictor& predictor, const InferenceOptions& options);

}  // namespace maskwright
