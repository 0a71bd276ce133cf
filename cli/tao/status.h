#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <maskwright/core/io/json_writer.h>

namespace maskwright::cli::tao {

/// TAO's status.json: one JSON object appended for each event.
class StatusLog {
 public:
  /// An empty folder gives a log that writes nothing.
  explicit StatusLog(const std::filesystem::path& folder);

  /// status: STARTED, RUNNING, SUCCESS or FAILURE.
  void write(std::string_view status, std::string_view message, JsonObject fields = {}) const;

  // Once set, these are repeated on every line.
  JsonObject graphical;
  JsonObject kpi;
  JsonObject categorical;

 private:
  std::filesystem::path file_;
};

/// A time span as Python prints one: H:MM:SS.ffffff.
[[nodiscard]] std::string clock_text(double seconds);

}  // namespace maskwright::cli::tao
