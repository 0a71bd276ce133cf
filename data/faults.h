#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include <maskwright/core/log.h>

namespace maskwright {

/// All faults of one cause.
struct FaultGroup {
  std::string cause;  // A short plural phrase, such as "missing images".
  bool is_error = false;
  int64_t count = 0;
  std::vector<std::string> examples;  // A few whole messages; the same ones on every run.
};

/// Where readers report what is wrong with a data set. Any thread may call it.
class Faults {
 public:
  enum class Mode {
    kRefuse,  // The first error throws an InputError.
    kGather,  // Errors are counted, and the reader goes on without the record.
  };

  explicit Faults(Mode mode = Mode::kRefuse) : mode_(mode) {}

  /// The message names the file, the record, the cause and the cure.
  template <typename... Args>
  void error(std::string_view cause, fmt::format_string<Args...> format, Args&&... args) {
    add(true, cause, fmt::format(format, std::forward<Args>(args)...));
  }

  template <typename... Args>
  void warn(std::string_view cause, fmt::format_string<Args...> format, Args&&... args) {
    add(false, cause, fmt::format(format, std::forward<Args>(args)...));
  }

  /// Errors first, then by cause.
  [[nodiscard]] std::vector<FaultGroup> groups() const;

  /// Logs one line for each cause of warnings, with its count and an example.
  void log_warnings() const;

 private:
  void add(bool is_error, std::string_view cause, std::string message);

  Mode mode_;
  mutable std::mutex mutex_;
  std::vector<FaultGroup> groups_;
};

}  // namespace maskwright
