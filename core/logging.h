#pragma once

#include <string>

namespace maskwright {

enum class LogLevel { kInfo, kWarning, kError };

/// Hides messages below `level`.
void set_log_level(LogLevel level);

/// From now on also appends every message to `file`. Call it before other threads log.
void log_to_file(const std::string& file);

}  // namespace maskwright
