#pragma once

#include <string>

#include <maskwright/core/spec.h>
#include <maskwright/data/check/check.h>
#include <maskwright/data/faults.h>

// Plain text for a terminal. Each part ends with an empty line, unless it has nothing to say.
namespace maskwright {

/// Each set's size, and its faults with their counts and a few examples.
[[nodiscard]] std::string describe_faults(const DataCheck& check);

/// Objects, or for UNet pixels, by class.
[[nodiscard]] std::string describe_classes(const Spec& spec, const DataCheck& check);

/// The factor by which an image is resized for the model.
[[nodiscard]] double input_scale(const Spec& spec, const ImageRecord& image);

/// The sizes of the images against the model's input, and of the objects against its anchors.
/// The spec's `auto` values must have been chosen, and `dataset` must hold an image.
[[nodiscard]] std::string describe_sizes(const Spec& spec, const Dataset& dataset);

}  // namespace maskwright
