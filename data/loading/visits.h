#pragma once

#include <cstddef>
#include <vector>

#include <maskwright/core/random.h>
#include <maskwright/data/dataset.h>

// Tiles from large images that do not all fit in memory. In a plain shuffle each tile would cost
// the decoding of a whole image, so a few images are open at a time, and each gives many tiles a
// visit.
namespace maskwright {

/// What a decoded image takes.
[[nodiscard]] size_t decoded_bytes(const Spec& spec, const ImageRecord& image, bool with_labels);

/// Tiles in the image's area; 1 or more.
[[nodiscard]] double tiles_in(const ImageRecord& image, const Spec& spec);

/// How many images are open at a time; 0 if a plain shuffle costs little. It does not depend on the
/// machine, so that the batches do not.
[[nodiscard]] int count_open_images(const Spec& spec, const Dataset& dataset, int global_batch);

/// The same samples in an order of visits, `lanes` side by side. `samples` holds each image once
/// for each of its tiles, in one run.
[[nodiscard]] std::vector<int> order_by_visits(const std::vector<int>& samples, int lanes,
                                               Random& random);

/// The most that the objects in any one tile of the image add up to, or a little more.
/// `weights` has a number for each object.
[[nodiscard]] int64_t most_in_a_tile(const Spec& spec, const Dataset& dataset,
                                     const ImageRecord& image, const std::vector<int64_t>& weights);

}  // namespace maskwright
