#pragma once

#include <vector>

#include <maskwright/data/dataset.h>
#include <maskwright/data/labels/geometry.h>

// An object's mask for formats that hold only polygons. No pixel changes.
namespace maskwright {

/// Polygons whose union is the mask; none for an object that has only a box.
[[nodiscard]] std::vector<Points> parts_of(const Dataset& dataset, const Object& object);

/// The mask as one polygon that lies inside the image. Its parts and holes are joined by lines of
/// no width.
[[nodiscard]] Points one_polygon_of(const Dataset& dataset, const Object& object);

}  // namespace maskwright
