#pragma once

#include <opencv2/core.hpp>

#include <array>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <maskwright/core/batch_layout.h>
#include <maskwright/core/category.h>
#include <maskwright/core/spec.h>
#include <maskwright/data/masks/rle.h>

namespace maskwright {

/// Where an encoded image lies: a whole file, or a stretch of a shard.
struct ByteRange {
  std::string file;
  uint64_t offset = 0;
  uint64_t length = 0;  // 0 is the whole file.
};

struct ImageRecord {
  Id id;
  std::string name;  // As the annotations give it, with forward slashes.
  int height = 0;    // Of what `read_image` gives; 0 if not stated and the images were not opened.
  int width = 0;
  ByteRange bytes;
  bool upright = true;    // false: the annotations fit the stored pixels, so EXIF is not applied.
  std::string mask_file;  // UNet; empty where the labels come from the objects.
  uint32_t first_object = 0;
  uint32_t object_count = 0;
  int page = 0;  // Of a stack, from 1; 0 is the file as one image.
  // What the file holds, once it has been opened.
  int pages = 1;
  int channels = 0;  // With alpha.
  int bits = 8;
  bool alpha = false;

  [[nodiscard]] cv::Size size() const { return {width, height}; }
};

/// An object's mask, as a stretch of a pool of words that many objects share.
///
/// kPolygons: for each part its number of points, then x and y of each point as float bits.
/// kRuns:     the counts of an Rle of `height` by `width`.
struct Outline {
  uint64_t offset = 0;
  uint32_t words = 0;
  MaskKind kind = MaskKind::kNone;
  int32_t height = 0;  // kRuns only.
  int32_t width = 0;
};

using OutlinePool = std::vector<uint32_t>;

inline constexpr float kNoAttribute = std::numeric_limits<float>::quiet_NaN();

struct Object {
  Box box;  // As the annotations give it: it may overhang the image.
  double area = 0;
  Outline outline;
  int32_t image = 0;     // An index into Dataset::images.
  int32_t category = 0;  // An index into Dataset::classes; Mask R-CNN's label is one more.
  bool crowd = false;
  // The numbers that `data.attributes` names, in its order; NaN where the object has none.
  std::array<float, 4> attributes{kNoAttribute, kNoAttribute, kNoAttribute, kNoAttribute};
};

struct LabelCoding;

/// A whole data set but for its pixels, whatever format it came from.
struct Dataset {
  std::string name;                 // The file or folder, for messages.
  Classes classes;                  // COCO's are in the order of their ids.
  std::vector<ImageRecord> images;  // In the order of the file.
  std::vector<Object> objects;      // Image by image, and within one in the order of the file.
  OutlinePool outlines;
  std::shared_ptr<const LabelCoding> coding;  // UNet: what the values in mask files mean.

  [[nodiscard]] std::span<const Object> objects_of(const ImageRecord& image) const {
    return std::span(objects).subspan(image.first_object, image.object_count);
  }

  /// The object's mask at its image's size.
  [[nodiscard]] Rle rle_of(const Object& object) const;
};

struct LoadOptions {
  bool training = false;  // Also refuse a set that has nothing to learn from.
  Classes classes;        // A model's, which the set's are matched to; empty keeps its own.
  bool refuse_new_classes = false;  // Otherwise labels that `classes` lacks go, with a warning.
};

/// Reads `source` (COCO JSON, shards, or UNet's folders and lists) for the spec's task, and checks
/// that every image is there, whole, and of the stated size. Refuses at the first error, and logs
/// the warnings. `spec.data.train` and `spec.data.val` themselves, as opposed to copies, stand for
/// the sets of a run: all training sources joined, and divided as `data.split` says.
[[nodiscard]] Dataset load_dataset(const Spec& spec, const DataSource& source,
                                   const LoadOptions& options = {});

/// Whether there are images to score: those of `data.val`, or held-out ones.
[[nodiscard]] bool has_val_set(const DataSpec& data);

/// The spec that `maskwright train FOLDER` trains. `labels` is a folder or a label file; where it
/// has no validation set, a fifth is held out. `settings` may name a spec with all else.
[[nodiscard]] Spec spec_for_labels(const std::filesystem::path& labels,
                                   const std::vector<std::string>& overrides = {},
                                   const std::filesystem::path& settings = {});

/// CV_8UC3 RGB, or CV_8UC1 for one channel, of the record's size. Throws an InputError otherwise.
[[nodiscard]] cv::Mat read_image(const ImageRecord& image, int channels = 3);

/// Every channel at the file's own depth, as `predict` takes it for a model of deep images. Where a
/// TIFF marks samples as no data, they are floats with NaN there.
[[nodiscard]] cv::Mat read_samples(const ImageRecord& image);

/// UNet: an image's labels at its own size. CV_8UC1 of indices into `classes`, or kIgnoreLabel.
[[nodiscard]] cv::Mat read_labels(const Dataset& dataset, const ImageRecord& image);

}  // namespace maskwright
