#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <maskwright/core/error.h>
#include <maskwright/core/logging.h>

namespace maskwright {

/// Writes one line to stderr.
void log_line(LogLevel level, const std::string& message);

/// "1 image", "2 images", "3 classes".
[[nodiscard]] std::string count_of(int64_t count, std::string_view noun);

template <typename... Args>
void log_info(fmt::format_string<Args...> format, Args&&... args) {
  log_line(LogLevel::kInfo, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void log_warning(fmt::format_string<Args...> format, Args&&... args) {
  log_line(LogLevel::kWarning, fmt::format(format, std::forward<Args>(args)...));
}

/// Throws an InputError. Name the file, the record, the cause and, where there is one, the cure.
template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw InputError(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace maskwright
