#pragma once

#include <filesystem>
#include <set>
#include <span>
#include <string>
#include <vector>

#include <maskwright/data/dataset.h>
#include <maskwright/data/faults.h>

namespace maskwright {

/// The image files of a source's lists, or else of its folder.
[[nodiscard]] std::vector<std::filesystem::path> list_source_images(const DataSource& source);

/// Whether `file` is named as the mask of one of `stems`, which are images' names without
/// extension.
[[nodiscard]] bool is_mask_of_any(const std::string& file, const std::set<std::string>& stems);

/// Pairs images with mask files, by name in folders and by line in lists. Opens none of them.
[[nodiscard]] Dataset pair_mask_files(const DataSource& source, bool skip_missing, Faults& faults);

/// Makes an image of each page of a stack whose mask is a stack too. The images must be checked.
void split_stacks(Dataset& dataset, Faults& faults);

/// Pairs and checks images and masks, and settles the classes: the spec's, else the model's, else
/// one for each value found in the masks.
[[nodiscard]] Dataset load_mask_files(const DataSpec& spec, std::span<const DataSource> sources,
                                      const LoadOptions& options, Faults& faults);

/// Turns a COCO set's categories into UNet's classes: the background is class 0, and
/// `spec.classes`, whose values are then category ids, may merge them.
void use_semantic_classes(Dataset& dataset, const DataSpec& spec, Faults& faults);

/// The pages that an image and its mask share: 0 if it stays whole, and -1 if it is at fault.
[[nodiscard]] int pages_of_pair(const ImageRecord& image, Faults& faults);

}  // namespace maskwright
