#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <maskwright/data/formats/labels.h>
#include <maskwright/data/formats/recognize.h>
#include <maskwright/data/labels/image_finder.h>
#include <maskwright/data/labels/sheet.h>

// One reader for each format, each in the file of its name.
namespace maskwright {

/// Labels that one call of a reader reads: all of one format and one split.
struct LabelPart {
  Format format = Format::kCoco;
  std::filesystem::path labels;  // A file or a folder.
  std::filesystem::path images;  // Empty leaves it to the reader. For YOLO, it may be a list file.
  Split split = Split::kAll;     // kAll: the labels do not say.
  std::string subset;            // CVAT's name for the split, or YOLO's folder of label files.
  std::span<const std::string> attributes;  // What to read into Object::attributes, from COCO.

  /// For formats of one file.
  [[nodiscard]] std::vector<std::filesystem::path> image_folders() const {
    return images.empty() ? image_folders_for(labels) : std::vector{images};
  }
};

/// By a word in the name of a file or a folder, such as "valid" or "instances_train2017".
[[nodiscard]] Split split_named(std::string_view name);

[[nodiscard]] Sheets read_labelme(const LabelPart& part, Faults& faults);
[[nodiscard]] Sheets read_via(const LabelPart& part, Faults& faults);
[[nodiscard]] Sheets read_label_studio(const LabelPart& part, Faults& faults);

[[nodiscard]] std::vector<LabelPart> cvat_parts(const std::filesystem::path& file);
[[nodiscard]] Sheets read_cvat(const LabelPart& part, Faults& faults);

/// Empty if the file only names the classes.
[[nodiscard]] std::vector<LabelPart> yolo_parts(const std::filesystem::path& yaml);
[[nodiscard]] Sheets read_yolo(const LabelPart& part, Faults& faults);

/// An image's label file by YOLO's rule: the last folder named images becomes labels.
[[nodiscard]] std::string yolo_label_file(std::string_view image);

/// Empty unless `folder` holds VOC's folders.
[[nodiscard]] std::vector<LabelPart> voc_parts(const std::filesystem::path& folder);
[[nodiscard]] Sheets read_voc(const LabelPart& part, Faults& faults);

[[nodiscard]] Sheets read_id_images(const LabelPart& part, Faults& faults);

/// Whether the values in these label images name classes, as for UNet, and not objects.
[[nodiscard]] bool holds_class_masks(const LabelPart& part);

}  // namespace maskwright
