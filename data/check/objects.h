#pragma once

#include <string_view>
#include <vector>

#include <maskwright/data/dataset.h>
#include <maskwright/data/faults.h>

// Labels that read well, but spoil a model or its scores. These only warn, and change nothing.
namespace maskwright {

/// Objects that are labelled twice or lie outside their image, and boxes and areas that disagree
/// with their masks. The images' sizes must be known.
void check_objects(const Dataset& dataset, Faults& faults);

struct ObjectFault {
  const Object* object = nullptr;
  std::string_view what;  // A few words, for a caption.
};

/// The objects that `check_objects` warns of, image by image.
[[nodiscard]] std::vector<ObjectFault> faulty_objects(const Dataset& dataset);

/// The areas alone, which decide what APs, APm and APl count. The images' sizes may be unknown.
void check_areas(const Dataset& dataset, Faults& faults);

}  // namespace maskwright
