#pragma once

#include <pugixml.hpp>

#include <filesystem>

#include <maskwright/data/labels/sheet.h>

namespace maskwright {

/// Text that is no XML throws an InputError with the line. Entities of a DOCTYPE are not expanded.
[[nodiscard]] pugi::xml_document read_xml(const std::filesystem::path& file);

/// The text of an attribute or else of a child of that name; empty if there is neither.
[[nodiscard]] std::string_view xml_text(pugi::xml_node node, const char* name);

/// Fails if it is absent or no number.
[[nodiscard]] double xml_number(pugi::xml_node node, const char* name, const Drawing& drawing);

/// 0 if it is absent or no number.
[[nodiscard]] double xml_number_or_zero(pugi::xml_node node, const char* name);

}  // namespace maskwright
