#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace maskwright {

/// One line that cannot steer a terminal: control characters, marks that reorder text and bytes
/// that are not UTF-8 become \xNN.
[[nodiscard]] std::string printable(std::string_view text);

/// With each byte that is not UTF-8 as %NN, so that file names in old encodings stay apart.
[[nodiscard]] std::string to_utf8(std::string_view text);

/// zlib's CRC-32, going on from `crc`.
[[nodiscard]] uint32_t crc32_of(std::string_view bytes, uint32_t crc = 0);

/// The words on one line, quoted so that a shell reads them as they are.
[[nodiscard]] std::string for_shell(std::vector<std::string> command);

}  // namespace maskwright
