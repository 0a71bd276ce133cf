#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>

#include <maskwright/core/io/files.h>
#include <maskwright/core/log.h>
#include <maskwright/core/text.h>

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
  const std::string line = printable(level == LogLevel::kInfo ? message : prefix + message);
  logger().log(to_spdlog(level), spdlog::string_view_t(line));
}

void log_table(std::string_view text, LogLevel level) {
  logger().log(to_spdlog(level), "{}", text);
}

LogLevel log_level() {
  if (logger().should_log(spdlog::level::info)) return LogLevel::kInfo;
  return logger().should_log(spdlog::level::warn) ? LogLevel::kWarning : LogLevel::kError;
}

bool is_out_of_memory(const std::exception& error) {
  // oneDNN gives no more than the last, and a thread without room for its stack the one before.
  constexpr std::array kSigns{"bad_alloc",
                              "out of memory",
                              "t allocate memory",
                              "Insufficient memory",
                              "_ALLOC_FAILED",
                              "Resource temporarily unavailable",
                              "could not create a primitive\n"};
  const std::string text = std::string(error.what()) + '\n';
  return dynamic_cast<const InputError*>(&error) == nullptr &&
         std::ranges::any_of(kSigns,
                             [&](const char* sign) { return text.find(sign) != text.npos; });
}

std::string cause_of(const std::exception& error) {
  if (is_out_of_memory(error)) {
    return "there is too little memory; lower the batch size (evaluate.batch_size, "
           "train.batch_size) or data.image_size";
  }
  std::string text = error.what();
  if (dynamic_cast<const InputError*>(&error) != nullptr) return text;
  for (const char* rest : {"\nException raised from ", "\nSearch for `cuda"})
    text.erase(std::min(text.find(rest), text.size()));
  std::ranges::replace(text, '\n', ' ');
  return text.erase(text.find_last_not_of(' ') + 1);
}

std::string count_of(int64_t count, std::string_view noun) {
  const char* plural = noun.ends_with('s') ? "es" : "s";
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : plural);
}

void set_log_level(LogLevel level) { logger().set_level(to_spdlog(level)); }

void log_to_file(const std::string& file) {
  check_writable(file);
  try {
    logger().sinks().push_back(std::make_shared<spdlog::sinks::basic_file_sink_mt>(file));
  } catch (const spdlog::spdlog_ex& error) {
    refuse("{}", error.what());
  }
  logger().set_pattern("%v");
  logger().flush_on(spdlog::level::info);
}

}  // namespace maskwright
