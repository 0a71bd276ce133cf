#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace maskwright::exporting {

/// An ONNX file's bytes with one more entry of metadata, at their end: their length and CRC-32.
[[nodiscard]] std::string with_checksum(std::string bytes);

/// Refuses weights that are not finite, and a file that has its length but not its CRC. One of
/// another length has been through another tool, which keeps the metadata.
void check_integrity(std::string_view bytes, const std::filesystem::path& file);

}  // namespace maskwright::exporting
