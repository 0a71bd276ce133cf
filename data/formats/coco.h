#pragma once

#include <filesystem>
#include <span>

#include <maskwright/core/io/seal.h>
#include <maskwright/data/dataset.h>
#include <maskwright/data/faults.h>

namespace maskwright {

/// Reads a COCO annotation file on all cores and opens no image; `check_images` does that. File
/// names are taken to lie in `images`. Text that is no JSON, or no COCO, always throws.
/// `attributes` names the numbers for Object::attributes.
[[nodiscard]] Dataset read_coco(const std::filesystem::path& file,
                                const std::filesystem::path& images, Faults& faults,
                                std::span<const std::string> attributes = {});

/// What `read_coco` reads, sealed as `kind`.
[[nodiscard]] std::string coco_text(const Dataset& dataset, std::string_view kind);
void write_coco(const std::filesystem::path& file, const Dataset& dataset,
                std::string_view kind = "labels");

/// How release 0.1 began such a file, which it did not seal.
inline constexpr const char* kUnsealedCocoStart = "{\"info\": {},\n\"categories\": [\n";

}  // namespace maskwright
