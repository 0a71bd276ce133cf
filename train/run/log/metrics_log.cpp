#include <nlohmann/json.hpp>

#include <cerrno>
#include <fstream>
#include <sstream>

#include <maskwright/core/io/files.h>
#include <maskwright/core/io/json_writer.h>
#include <maskwright/core/log.h>
#include <maskwright/train/run/log/metrics_log.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

std::string lines_up_to(const fs::path& file, int64_t step, bool unscored) {
  if (!fs::is_regular_file(file)) return {};
  std::string kept;
  std::istringstream lines(read_file(file));
  for (std::string line; std::getline(lines, line);) {
    nlohmann::json json = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!json.is_object() || !json["step"].is_number()) continue;
    if (json["step"] <= (unscored && !json.contains("loss") ? step - 1 : step)) kept += line + '\n';
  }
  return kept;
}

/// The whole line or none of it.
void append(const fs::path& file, const std::string& line) {
  const uintmax_t size = fs::file_size(file);
  std::ofstream stream(file, std::ios::app);
  stream << line << '\n';
  stream.close();
  if (stream) return;
  const int cause = errno;
  fs::resize_file(file, size);
  throw std::system_error(cause, std::generic_category(), file.string() + ": cannot write");
}

}  // namespace

MetricsLog::MetricsLog(const RunFolder& folder, int64_t step, bool tensorboard, bool unscored)
    : file_(folder.metrics()) {
  write_file(file_, lines_up_to(file_, step, unscored));
  if (tensorboard) events_.emplace(folder.tensorboard(), step + 1);
}

void MetricsLog::add(const std::string& section, int64_t step,
                     const std::map<std::string, double>& values) {
  std::string line;
  JsonWriter json(line, kCompactJson);
  json.object().member("step", step);
  for (const auto& [name, value] : values) json.member(name, value);
  json.end();
  try {
    append(file_, line);
    if (!events_) return;
    for (const auto& [name, value] : values) events_->scalar(section + "/" + name, step, value);
  } catch (const std::exception& error) {
    if (!std::exchange(warned_, true)) log_warning("{}; training goes on", error.what());
  }
}

void MetricsLog::add_picture(const std::string& tag, int64_t step,
                             const std::function<cv::Mat()>& draw) {
  try {
    if (events_) events_->picture(tag, step, draw());
  } catch (const std::exception& error) {
    if (!std::exchange(warned_, true)) log_warning("{}; training goes on", error.what());
  }
}

}  // namespace maskwright
