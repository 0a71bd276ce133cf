#pragma once

#include <fmt/format.h>

#include <string>
#include <utility>

#include <maskwright/core/error.h>

namespace maskwright {

enum class LogLevel { kInfo, kWarning, kError };

/// Writes one line to stderr.
void log_line(LogLevel level, const std::string& message);

/// Hides messages below `level`.
void set_log_level(LogLevel level);

/// From now on also appends every message to `file`. Call it before other threads log.
void log_to_file(const std::string& file);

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
