#include <fmt/format.h>

#include <cmath>
#include <ctime>
#include <fstream>

#include <maskwright/cli/tao/status.h>
#include <maskwright/core/io/files.h>
#include <maskwright/core/io/output_guard.h>
#include <maskwright/core/log.h>
#include <maskwright/core/text.h>

namespace maskwright::cli::tao {

std::string to_json(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : to_utf8(text)) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += byte < 0x20 ? fmt::format("\\u{:04x}", byte) : std::string(1, c);
  }
  return quoted + '"';
}

std::string to_json(double number) {
  return std::isfinite(number) ? fmt::format("{}", number) : "null";
}

std::string to_json(const JsonObject& object) {
  std::string text;
  for (const auto& [key, value] : object) {
    text += (text.empty() ? "" : ", ") + to_json(key) + ": " + value;
  }
  return '{' + text + '}';
}

StatusLog::StatusLog(const std::filesystem::path& folder) {
  if (folder.empty()) return;
  file_ = folder / "status.json";
  // TAO's own is as good as ours to add to.
  OutputGuard().check_derived(file_, [](std::string_view text) {
    const std::string_view line = text.substr(0, text.find('\n'));
    return line.starts_with('{') && line.find(R"("verbosity": )") != std::string_view::npos;
  });
  make_folder(folder);
}

void StatusLog::write(std::string_view status, std::string_view message, JsonObject fields) const {
  if (file_.empty()) return;
  const std::time_t seconds = std::time(nullptr);
  std::tm now{};
  localtime_r(&seconds, &now);
  fields["date"] =
      to_json(fmt::format("{}/{}/{}", now.tm_mon + 1, now.tm_mday, now.tm_year + 1900));
  fields["time"] = to_json(fmt::format("{}:{}:{}", now.tm_hour, now.tm_min, now.tm_sec));
  fields["status"] = to_json(status);
  fields["verbosity"] = to_json("INFO");
  if (!message.empty()) fields["message"] = to_json(message);
  if (!graphical.empty()) fields["graphical"] = to_json(graphical);
  if (!kpi.empty()) fields["kpi"] = to_json(kpi);
  if (!categorical.empty()) fields["categorical"] = to_json(categorical);
  if (!(std::ofstream(file_, std::ios::app) << to_json(fields) + '\n' << std::flush)) {
    log_warning("{}: cannot write: {}", file_.string(), std::generic_category().message(errno));
  }
}

std::string clock_text(double seconds) {
  const int64_t micro = std::llround(seconds * 1e6);
  const int64_t whole = micro / 1'000'000;
  return fmt::format("{}:{:02}:{:02}.{:06}", whole / 3600, whole / 60 % 60, whole % 60,
                     micro % 1'000'000);
}

}  // namespace maskwright::cli::tao
