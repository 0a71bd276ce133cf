#include <nlohmann/json.hpp>

#include <cmath>

#include <maskwright/core/log.h>
#include <maskwright/core/random.h>
#include <maskwright/data/dataset.h>
#include <maskwright/train/run/run_state.h>

namespace maskwright {
namespace {

constexpr int kStateVersion = 1;
constexpr const char* kStateNote = "run";

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunState, step, samples, skipped_steps, seconds, best_step,
                                   evaluations_without_gain, figures, inherited, train_fingerprint,
                                   val_fingerprint)

void RunState::add_score(double score, double min_gain) {
  const bool finite = std::isfinite(score);
  if (finite && score >= best_score.value_or(score)) {
    best_score = score;
    best_step = step;
  }
  if (finite && (!score_to_beat || score > *score_to_beat + min_gain)) {
    score_to_beat = score;
    evaluations_without_gain = 0;
  } else {
    ++evaluations_without_gain;
  }
}

uint64_t fingerprint(const Dataset& dataset) {
  uint64_t hash = 0;
  const auto add = [&](uint64_t value) { hash = scramble(hash ^ value); };
  for (const Category& category : dataset.classes) {
    for (const unsigned char letter : category.name) add(letter);
  }
  for (const ImageRecord& image : dataset.images) {
    for (const unsigned char letter : std::filesystem::path(image.name).filename().string()) {
      add(letter);
    }
    add(image.object_count);
  }
  return hash;
}

void store_state(const RunState& state, Checkpoint& checkpoint) {
  nlohmann::json json = state;
  json["version"] = kStateVersion;
  if (state.best_score) json["best_score"] = *state.best_score;
  if (state.score_to_beat) json["score_to_beat"] = *state.score_to_beat;
  checkpoint.notes[kStateNote] = json.dump();
  checkpoint.notes["step"] = std::to_string(state.step);
}

RunState stored_state(const Checkpoint& checkpoint, const std::filesystem::path& file) {
  const auto note = checkpoint.notes.find(kStateNote);
  if (note == checkpoint.notes.end() || checkpoint.training_state.empty()) {
    refuse("{0}: holds no run to resume; train into another folder, with model.pretrained={0}",
           file.string());
  }
  try {
    const nlohmann::json json = nlohmann::json::parse(note->second);
    if (json.at("version") != kStateVersion) {
      refuse("{}: was written by another version of Maskwright, which must resume it",
             file.string());
    }
    auto state = json.get<RunState>();
    if (json.contains("best_score")) state.best_score = json["best_score"].get<double>();
    if (json.contains("score_to_beat")) state.score_to_beat = json["score_to_beat"].get<double>();
    if (state.step < 0 || state.samples < 0) refuse("{}: its step is negative", file.string());
    return state;
  } catch (const nlohmann::json::exception& error) {
    refuse("{}: the state of its run is damaged: {}", file.string(), error.what());
  }
}

}  // namespace maskwright
