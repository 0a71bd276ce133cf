#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <maskwright/data/labels/sheet.h>

namespace maskwright {

/// The one data set that these objects give, whichever format they came from. Listed classes come
/// first, then the others by name; they keep their ids if all have their own, and otherwise count
/// from 1. An image's name, which is also its id and gives its place, is its path below `images`
/// or else below the folder that all share.
[[nodiscard]] Dataset assemble(std::string name, std::vector<Sheets> parts,
                               const std::filesystem::path& images, Faults& faults);

/// The reverse, by which a data set is joined with others.
[[nodiscard]] Sheets sheets_of(const Dataset& dataset);

}  // namespace maskwright
