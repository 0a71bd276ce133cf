#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace maskwright::cli::tao {

/// A JSON object whose values are already JSON text. It keeps a JSON library out of the verbs.
using JsonObject = std::map<std::string, std::string>;

[[nodiscard]] std::string to_json(std::string_view text);
[[nodiscard]] std::string to_json(double number);  // null if it is not finite.
[[nodiscard]] std::string to_json(const JsonObject& object);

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
