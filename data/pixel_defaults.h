#pragma once

#include <maskwright/core/spec.h>
#include <maskwright/data/dataset.h>
#include <maskwright/data/faults.h>

// What a spec leaves open about its images, chosen from the training set.
namespace maskwright {

/// Sets `model.input_channels` and `data.pixel_range`, and refuses images that do not fit them.
/// `trained` is the spec of the checkpoint that training starts from: what suits the data stays as
/// that has it. Only deep or many-channel images are decoded, and only some. A second call changes
/// nothing.
void choose_pixels(Spec& spec, const Dataset& train_set, const Spec* trained = nullptr);

/// Reports the images whose channels the model cannot take, and the pages that it never sees.
void check_channels(const Spec& spec, const Dataset& dataset, Faults& faults);

/// The factor by which the middle image is resized on its way to the model. `data.image_size` must
/// be set.
[[nodiscard]] double training_scale(const Spec& spec, const Dataset& train_set);

/// Warns if images are shrunk so far that tiles would serve better.
void hint_at_tiles(const Spec& spec, const Dataset& train_set);

}  // namespace maskwright
