#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <maskwright/data/dataset.h>
#include <maskwright/data/faults.h>
#include <maskwright/data/image/formats.h>

// The steps that the readers of all formats share.
namespace maskwright {

/// `load_dataset` with its faults reported to `faults`.
[[nodiscard]] Dataset load_dataset(const Spec& spec, const DataSource& source,
                                   const LoadOptions& options, Faults& faults);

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
/// lacks gets an id that it does not use. A used class that the model lacks is an error if
/// `refuse_new` is set or no other is used; otherwise its objects go, with a warning.
void match_classes(Dataset& dataset, const Classes& model_classes, Faults& faults,
                   bool refuse_new = true);

/// For each of the data set's classes, the index in `others` that `match_classes` would take, or
/// -1.
[[nodiscard]] std::vector<int> find_classes(const Dataset& dataset, const Classes& others);

/// The spec's origins, with the data set's labels and each of its images and masks.
[[nodiscard]] Origins origins_of(const Spec& spec, const Dataset& dataset);

/// Warns of the images of which only the first page of several is used.
void warn_of_unused_pages(const Dataset& dataset, const DataSpec& spec, Faults& faults);

/// A page's name in lists and label files: stack.tif#3.
[[nodiscard]] std::string page_name(const std::string& name, int page);

/// What the file holds, without decoding it where the format allows.
[[nodiscard]] ImageInfo probe_image(const ImageRecord& image);

/// The image's file and place, for messages.
[[nodiscard]] std::string describe(const ImageRecord& image);

/// Of the record's size, if it has one. The record's `upright` and `page` replace the options'.
[[nodiscard]] StoredImage read_stored(const ImageRecord& image, StoredOptions options = {});

/// The image as the spec's model takes it; data/image/pixels.h says how.
[[nodiscard]] cv::Mat read_pixels(const ImageRecord& image, const Spec& spec);

/// Any image to look at or to compare, without a model: 8-bit grey or RGB.
[[nodiscard]] cv::Mat read_picture(const ImageRecord& image);

/// The encoded image.
[[nodiscard]] std::string read_bytes(const ByteRange& range);

}  // namespace maskwright
