#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <maskwright/core/log.h>

namespace maskwright {
namespace {

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger made("maskwright", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%v");
    return made;
  }();
  return instance;
}

spdlog::level::level_enum to_spdlog(LogLevel level) {
  if (level == LogLevel::kInfo) return spdlog::level::info;
  return level == LogLevel::kWarning ? spdlog::level::warn : spdlog::level::err;
}

}  // namespace

void log_line(LogLevel level, const std::string& message) {
  const char* prefix = level == LogLevel::kError ? "error: " : "warning: ";
  const std::string line = level == LogLevel::kInfo ? message : prefix + message;
  logger().log(to_spdlog(level), spdlog::string_view_t(line));
}

std::string count_of(int64_t count, std::string_view noun) {
  const char* plural = noun.ends_with('s') ? "es" : "s";
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : plural);
}

void set_log_level(LogLevel level) { logger().set_level(to_spdlog(level)); }

void log_to_file(const std::string& file) {
  try {
    logger().sinks().push_back(std::make_shared<spdlog::sinks::basic_file_sink_mt>(file));
  } catch (const spdlog::spdlog_ex& error) {
    refuse("{}", error.what());
  }
  logger().set_pattern("%v");
  logger().flush_on(spdlog::level::info);
}

}  // namespace maskwright
