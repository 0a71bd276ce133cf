#pragma once

#include <opencv2/core.hpp>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <maskwright/core/category.h>
#include <maskwright/core/spec.h>
#include <maskwright/data/faults.h>
#include <maskwright/data/outline.h>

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

  [[nodiscard]] cv::Size size() const { return {width, height}; }
};

struct Object {
  Box box;  // As the annotations give it: it may overhang the image.
  double area = 0;
  Outline outline;
  int32_t image = 0;     // An index into Dataset::images.
  int32_t category = 0;  // An index into Dataset::classes; Mask R-CNN's label is one more.
  bool crowd = false;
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
  [[nodiscard]] Rle rle_of(const Object& object) const {
    const ImageRecord& image = images[object.image];
    return outline_to_rle(object.outline, outlines, image.height, image.width);
  }
};

struct LoadOptions {
  bool training = false;  // Also refuse a set that has nothing to learn from.
  Classes classes;        // A model's, which the set's are matched to; empty keeps its own.
};

/// Whether a spec's `data.val` or `data.test` names anything.
[[nodiscard]] bool is_given(const DataSource& source);

/// Reads `source` (COCO JSON, shards, or UNet's folders and lists) for the spec's task, and checks
/// that every image is there, whole, and of the stated size.
[[nodiscard]] Dataset load_dataset(const Spec& spec, const DataSource& source,
                                   const LoadOptions& options, Faults& faults);

/// Refuses at the first error and logs the warnings.
[[nodiscard]] Dataset load_dataset(const Spec& spec, const DataSource& source,
                                   const LoadOptions& options = {});

/// For readers, once they have added all objects in any order: mends or drops boxes of no size,
/// derives a box or an area marked kUnknown from the outline, groups the objects by image and sets
/// each image's `first_object` and `object_count`.
void finish_objects(Dataset& dataset, Faults& faults);
inline constexpr double kUnknown = -1;  // As an Object's `area` or `box.width`.

/// Probes every image on all cores, fills in absent sizes and settles `upright`. When gathering
/// faults, drops the images that fail, with their objects.
void check_images(Dataset& dataset, Faults& faults);

/// Keeps the images whose entry is not 0, and their objects.
void keep_images(Dataset& dataset, const std::vector<uint8_t>& keep);

/// Reorders `dataset.classes` so that entry k is the model's class k, matched by name where the
/// lists differ. Entries keep the data set's own ids, which results must carry; a class that it
/// lacks gets an id that it does not use. A used class that the model lacks is an error.
void match_classes(Dataset& dataset, const Classes& model_classes, Faults& faults);

/// The encoded image.
[[nodiscard]] std::string read_bytes(const ByteRange& range);

/// CV_8UC3 RGB, or CV_8UC1 for one channel, of the record's size. Throws an InputError otherwise.
[[nodiscard]] cv::Mat read_image(const ImageRecord& image, int channels = 3);

/// UNet: an image's labels at its own size. CV_8UC1 of indices into `classes`, or kIgnoreLabel.
[[nodiscard]] cv::Mat read_labels(const Dataset& dataset, const ImageRecord& image);

}  // namespace maskwright
