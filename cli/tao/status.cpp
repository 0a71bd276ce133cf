#include <fmt/format.h>

#include <cmath>
#include <ctime>
#include <fstream>

#include <maskwright/cli/tao/status.h>
#include <maskwright/core/io/files.h>
#include <maskwright/core/io/output_guard.h>
#include <maskwright/core/log.h>

namespace maskwright::cli::tao {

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
  fields["date"] = fmt::format("{}/{}/{}", now.tm_mon + 1, now.tm_mday, now.tm_year + 1900);
  fields["time"] = fmt::format("{}:{}:{}", now.tm_hour, now.tm_min, now.tm_sec);
  fields["status"] = status;
  fields["verbosity"] = "INFO";
  if (!message.empty()) fields["message"] = message;
  if (!graphical.empty()) fields["graphical"] = graphical;
  if (!kpi.empty()) fields["kpi"] = kpi;
  if (!categorical.empty()) fields["categorical"] = categorical;
  if (!(std::ofstream(file_, std::ios::app) << json_text(fields) + '\n' << std::flush)) {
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
