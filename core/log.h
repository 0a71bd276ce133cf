#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <maskwright/core/error.h>
#include <maskwright/core/logging.h>

namespace maskwright {

/// Writes one line to stderr, whatever the names in it hold.
void log_line(LogLevel level, const std::string& message);

/// Writes a table whose cells are already `printable`.
void log_table(std::string_view text, LogLevel level = LogLevel::kInfo);

[[nodiscard]] LogLevel log_level();

/// Whether this is how LibTorch, OpenCV or the C++ library says that memory ran out.
[[nodiscard]] bool is_out_of_memory(const std::exception& error);

/// What went wrong, without LibTorch's stack trace.
[[nodiscard]] std::string cause_of(const std::exception& error);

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
