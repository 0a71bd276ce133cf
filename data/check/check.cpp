#include <algorithm>
#include <array>
#include <map>
#include <unordered_map>

#include <maskwright/core/threads.h>
#include <maskwright/data/check/check.h>
#include <maskwright/data/check/fingerprint.h>
#include <maskwright/data/reading.h>
#include <maskwright/data/task_data.h>

namespace maskwright {
namespace {

Dataset load(const Spec& spec, const DataSource& source, const LoadOptions& options,
             Faults& faults) {
  try {
    return load_dataset(spec, source, options, faults);
  } catch (const InputError& error) {
    faults.error("data that cannot be read", "{}", error.what());
    return {};
  }
}

// Drops the images that do not decode, and returns a fingerprint for each of the others.
std::vector<Fingerprint> decode_all(const Spec& spec, CheckedSet& set, Faults& faults) {
  Dataset& dataset = set.dataset;
  std::vector<Fingerprint> prints(dataset.images.size());
  std::vector<Presence> presences(dataset.images.size());
  std::vector<uint8_t> sound(dataset.images.size());
  parallel_for(dataset.images.size(), [&](size_t i) {
    const ImageRecord& image = dataset.images[i];
    std::string_view cause = "images that do not decode";
    try {
      prints[i] = fingerprint(read_image(image, spec.model.input_channels));
      cause = "masks that do not decode";
      presences[i] = task<TaskData>(spec).presence(dataset, image);
      sound[i] = 1;
    } catch (const InputError& error) {
      faults.error(cause, "{}", error.what());
    }
  });

  set.counts.resize(dataset.classes.size());
  std::vector<Fingerprint> kept;
  for (size_t i = 0; i < sound.size(); ++i) {
    if (sound[i] == 0) continue;
    kept.push_back(prints[i]);
    for (const auto& [label, amount] : presences[i]) {
      ++set.counts.at(label).images;
      set.counts.at(label).amount += amount;
    }
  }
  keep_images(dataset, sound);
  return kept;
}

void find_shared_images(const DataCheck& check, const std::vector<Fingerprint>& train,
                        const std::vector<Fingerprint>& val, Faults& faults) {
  std::unordered_map<size_t, size_t> by_pixels;
  for (size_t i = 0; i < train.size(); ++i) by_pixels.emplace(train[i].pixels, i);
  const auto train_name = [&](size_t i) { return check.train.dataset.images[i].name; };
  parallel_for(val.size(), [&](size_t i) {
    const std::string& name = check.val->dataset.images[i].name;
    if (const auto same = by_pixels.find(val[i].pixels); same != by_pixels.end()) {
      faults.warn("images in both train and val, which flatter the scores",
                  "{} has the same pixels as train's {}", name, train_name(same->second));
      return;
    }
    const auto alike = std::find_if(train.begin(), train.end(), [&](const Fingerprint& other) {
      return look_alike(val[i], other);
    });
    if (alike == train.end()) return;
    faults.warn("images nearly the same as one in train", "{} looks like train's {}", name,
                train_name(alike - train.begin()));
  });
}

void compare_classes(const DataCheck& check, Faults& faults) {
  const CheckedSet& val = *check.val;
  if (val.dataset.images.empty()) return;
  for (size_t k = 0; k < std::min(check.train.counts.size(), val.counts.size()); ++k) {
    const std::string& name = check.train.dataset.classes[k].name;
    const bool trained = check.train.counts[k].amount > 0;
    const bool scored = val.counts[k].amount > 0;
    if (scored && !trained)
      faults.warn("classes without training examples", "{} is only in val", name);
    if (trained && !scored)
      faults.warn("classes that are never scored", "{} is only in train", name);
  }
}

int64_t errors_of(const CheckedSet& set) {
  int64_t count = 0;
  for (const FaultGroup& group : set.faults) count += group.is_error ? group.count : 0;
  return count;
}

}  // namespace

bool CheckedSet::has_examples() const {
  return std::ranges::any_of(counts, [](const ClassCount& count) { return count.amount > 0; });
}

int64_t DataCheck::errors() const { return errors_of(train) + (val ? errors_of(*val) : 0); }

DataCheck check_data(const Spec& spec) {
  DataCheck check;
  Faults train_faults(Faults::Mode::kGather);
  check.train.dataset = load(spec, spec.data.train, {.training = true}, train_faults);
  log_info("decoding {} training images", check.train.dataset.images.size());
  const std::vector<Fingerprint> train_prints = decode_all(spec, check.train, train_faults);
  check.train.faults = train_faults.groups();
  if (!is_given(spec.data.val)) return check;

  Faults val_faults(Faults::Mode::kGather);
  check.val = CheckedSet{
      .dataset = load(spec, spec.data.val, {.classes = check.train.dataset.classes}, val_faults)};
  log_info("decoding {} validation images", check.val->dataset.images.size());
  const std::vector<Fingerprint> val_prints = decode_all(spec, *check.val, val_faults);
  find_shared_images(check, train_prints, val_prints, val_faults);
  compare_classes(check, val_faults);
  check.val->faults = val_faults.groups();
  return check;
}

}  // namespace maskwright
