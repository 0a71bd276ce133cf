#pragma once

#include <maskwright/data/json/document.h>
#include <maskwright/data/labels/sheet.h>

// The numbers of a shape in JSON. What is absent or no number fails the drawing.
namespace maskwright {

[[nodiscard]] double number_in(const MaybeJson& object, const char* key, const Drawing& drawing);
[[nodiscard]] std::vector<double> numbers_in(const MaybeJson& object, const char* key,
                                             const Drawing& drawing);

/// From `"points": [[x, y], ...]`.
[[nodiscard]] Points points_in(const MaybeJson& object, const Drawing& drawing);

/// 0 if it is absent or no number.
[[nodiscard]] double number_or_zero(const MaybeJson& object, const char* key);

}  // namespace maskwright
