#include <nlohmann/json.hpp>

#include <bit>
#include <cmath>

#include <maskwright/core/io/json_writer.h>
#include <maskwright/core/log.h>
#include <maskwright/core/random.h>
#include <maskwright/core/text.h>
#include <maskwright/core/threads.h>
#include <maskwright/data/dataset.h>
#include <maskwright/data/outline.h>
#include <maskwright/train/run/run_state.h>

namespace maskwright {
namespace {

constexpr int kStateVersion = 1;
constexpr const char* kStateNote = "run";

/// The members that every release has stored.
template <typename State, typename Visit>
void each_plain_member(State& state, const Visit& visit) {
  visit("step", state.step);
  visit("samples", state.samples);
  visit("skipped_steps", state.skipped_steps);
  visit("seconds", state.seconds);
  visit("best_step", state.best_step);
  visit("evaluations_without_gain", state.evaluations_without_gain);
  visit("figures", state.figures);
  visit("inherited", state.inherited);
}

uint64_t outline_hash(const Dataset& dataset) {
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

template <typename Number>
uint32_t crc_of(std::span<const Number> numbers) {
  return crc32_of({reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()});
}

/// The order of an image's objects does not count.
uint64_t labels_hash(const Dataset& dataset, const ImageRecord& image) {
  const auto word = [](double value) { return std::bit_cast<uint32_t>(static_cast<float>(value)); };
  uint64_t hash = Random{word(image.height), word(image.width)}.bits();
  for (const Object& object : dataset.objects_of(image)) {
    const auto [x, y, width, height] = object.box;
    hash += Random{word(object.category),
                   object.crowd,
                   word(x),
                   word(y),
                   word(width),
                   word(height),
                   crc_of(words_of(object.outline, dataset.outlines))}
                .bits();
    for (size_t k = 0; k < object.attributes.size(); ++k) {
      if (!std::isnan(object.attributes[k]))
        hash += Random{word(x), word(y), k, word(object.attributes[k])}.bits();
    }
  }
  if (image.mask_file.empty()) return hash;
  const cv::Mat labels = read_labels(dataset, image).clone();
  return scramble(hash ^ crc_of(std::span<const uint8_t>(labels.data, labels.total())));
}

}  // namespace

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

Fingerprints fingerprints_of(const Dataset& dataset) {
  std::vector<uint64_t> hashes(dataset.images.size());
  parallel_for(hashes.size(),
               [&](size_t i) { hashes[i] = labels_hash(dataset, dataset.images[i]); });
  uint64_t all = 0;
  for (const uint64_t hash : hashes) all = scramble(all ^ hash);
  return {outline_hash(dataset), all};
}

void store_state(const RunState& state, Checkpoint& checkpoint) {
  std::string note;
  JsonWriter json(note, kCompactJson);
  json.object().member("version", kStateVersion).member("unscored", state.unscored);
  json.member("own_losses", state.own_losses);
  each_plain_member(state, [&](const char* name, const auto& value) { json.member(name, value); });
  json.member("train_fingerprint", state.train_data.outline)
      .member("train_labels", state.train_data.labels);
  json.member("val_fingerprint", state.val_data.outline)
      .member("val_labels", state.val_data.labels);
  if (!state.trained.empty()) json.member("trained", state.trained);
  if (state.best_score) json.member("best_score", *state.best_score);
  if (state.score_to_beat) json.member("score_to_beat", *state.score_to_beat);
  json.end();
  checkpoint.notes[kStateNote] = note;
  checkpoint.notes["step"] = std::to_string(state.step);
}

RunState stored_state(const Checkpoint& checkpoint, const std::filesystem::path& file) {
  const std::optional<RunState> state = noted_state(checkpoint, file);
  if (!state || checkpoint.training_state.empty()) {
    refuse("{0}: holds no run to resume; train into another folder, with model.pretrained={0}",
           file.string());
  }
  return *state;
}

std::optional<RunState> noted_state(const Checkpoint& checkpoint,
                                    const std::filesystem::path& file) {
  const auto note = checkpoint.notes.find(kStateNote);
  if (note == checkpoint.notes.end()) return std::nullopt;
  try {
    const nlohmann::json json = nlohmann::json::parse(note->second);
    if (json.at("version") != kStateVersion) {
      refuse("{}: was written by another version of Maskwright, which must resume it",
             file.string());
    }
    RunState state;
    each_plain_member(state, [&](const char* name, auto& value) { json.at(name).get_to(value); });
    state.unscored = json.value("unscored", false);
    state.own_losses = json.value("own_losses", false);
    state.train_data = {json.at("train_fingerprint"), json.value("train_labels", uint64_t{0})};
    state.val_data = {json.at("val_fingerprint"), json.value("val_labels", uint64_t{0})};
    if (json.contains("trained")) json["trained"].get_to(state.trained);
    if (json.contains("best_score")) state.best_score = json["best_score"].get<double>();
    if (json.contains("score_to_beat")) state.score_to_beat = json["score_to_beat"].get<double>();
    if (state.step < 0 || state.samples < 0) refuse("{}: its step is negative", file.string());
    return state;
  } catch (const nlohmann::json::exception& error) {
    refuse("{}: the state of its run is damaged: {}", file.string(), error.what());
  }
}

}  // namespace maskwright
