#include <nlohmann/json.hpp>

#include <algorithm>

#include <maskwright/core/io/json_writer.h>
#include <maskwright/core/log.h>
#include <maskwright/core/stored_thresholds.h>

namespace maskwright {
namespace {

constexpr int kVersion = 1;
constexpr const char* kNote = "thresholds";

}  // namespace

std::string thresholds_text(std::span<const double> thresholds) {
  std::string text;
  JsonWriter json(text, kCompactJson);
  json.object().member("version", kVersion).member("by_class", thresholds).end();
  return text;
}

std::vector<double> parse_thresholds(const std::string& text, size_t classes) {
  const auto is_score = [](double value) { return value >= 0 && value <= 1; };
  std::string fault = fmt::format("they are not {} numbers from 0 to 1", classes);
  try {
    const nlohmann::json json = nlohmann::json::parse(text);
    if (json.at("version") != kVersion) {
      fault = "a later version of Maskwright wrote them";
    } else if (auto thresholds = json.at("by_class").get<std::vector<double>>();
               thresholds.size() == classes && std::ranges::all_of(thresholds, is_score)) {
      return thresholds;
    }
  } catch (const nlohmann::json::exception&) {
    fault = "they are damaged";
  }
  log_warning("the model's score thresholds are ignored, as {}", fault);
  return {};
}

void store_thresholds(std::span<const double> thresholds, Checkpoint& checkpoint) {
  checkpoint.notes.erase(kNote);
  if (!thresholds.empty()) checkpoint.notes[kNote] = thresholds_text(thresholds);
}

std::vector<double> stored_thresholds(const Checkpoint& checkpoint) {
  const auto note = checkpoint.notes.find(kNote);
  if (note == checkpoint.notes.end()) return {};
  return parse_thresholds(note->second, checkpoint.classes.size());
}

}  // namespace maskwright
