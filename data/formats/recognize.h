#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

namespace maskwright {

enum class Format { kCoco, kYolo, kLabelMe, kVia, kCvat, kLabelStudio, kVoc, kIdImages };

/// By the file's first keys, tags or numbers. Throws an InputError for JSON that breaks off before
/// them.
[[nodiscard]] std::optional<Format> format_of_file(const std::filesystem::path& file);

/// Whether `read_coco` is the one to read this path or to refuse it. It takes pipes, which can be
/// read only once.
[[nodiscard]] bool goes_to_coco(const std::filesystem::path& path);

[[nodiscard]] std::string_view name_of(Format format);

/// Ends the messages about labels that are not recognized.
inline constexpr std::string_view kKnownFormats =
    "Maskwright reads COCO JSON, YOLO (data.yaml or its folder), LabelMe, VIA (JSON or CSV), CVAT "
    "XML, Label Studio JSON, Pascal VOC, and PNG or TIFF masks of object ids or classes";

}  // namespace maskwright
