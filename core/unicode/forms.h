#pragma once

#include <string>
#include <string_view>

// A Mac stores a letter and its accent as two characters, where other systems store one. Bytes that
// are not UTF-8 stay as they are.
namespace maskwright {

/// The form in which names of classes and files are compared: Unicode's NFC.
[[nodiscard]] std::string composed(std::string_view name);

[[nodiscard]] std::string decomposed(std::string_view name);

}  // namespace maskwright
