#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <maskwright/core/category.h>
#include <maskwright/data/dataset.h>

namespace maskwright {

/// The id's value, if it is a whole number in its plain spelling: "7", but not "007".
[[nodiscard]] std::optional<int64_t> id_number(const Id& id);

/// Numbers by value, then other ids as text.
[[nodiscard]] bool id_less(const Id& a, const Id& b);

/// Whether the images' ids are their names, as in labels that have no ids of their own.
[[nodiscard]] bool is_known_by_name(const Dataset& dataset);

}  // namespace maskwright
