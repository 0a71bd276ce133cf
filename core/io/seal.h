#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

/// How a file shows that we wrote it and that nobody has changed it since. A seal is a few words
/// near its end, where the format allows a comment: what kind of output it is, and a checksum.
namespace maskwright {

/// The seal for a file that has `before` in front of it and `after` more bytes behind it. Its
/// length depends on `kind` alone.
[[nodiscard]] std::string seal_for(std::string_view before, std::string_view kind, size_t after);

/// The same for a file too large for memory, from the `crc32_of` what is in front.
[[nodiscard]] std::string seal_after(uint32_t checksum, std::string_view kind, size_t after);

/// `before`, its seal, and `after`.
[[nodiscard]] std::string sealed(std::string before, std::string_view kind, std::string_view after);

/// Tells by its contents whether a file is an earlier output of the kind that would replace it.
using Recognizer = std::function<bool(std::string_view contents)>;

/// Takes a file with an unbroken seal of this kind. One without any seal, as release 0.1 wrote
/// them, is left to `unsealed`.
[[nodiscard]] Recognizer sealed_as(std::string kind, Recognizer unsealed = {});

/// For formats that have no room for a seal.
[[nodiscard]] Recognizer starting_with(std::string start);

}  // namespace maskwright
