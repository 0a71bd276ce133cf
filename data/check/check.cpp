#include <algorithm>
#include <unordered_map>

#include <maskwright/data/check/check.h>
#include <maskwright/data/check/near_copies.h>
#include <maskwright/data/reading.h>
#include <maskwright/data/sets/sources.h>

namespace maskwright {
namespace {

Dataset gathering(Faults& faults, const auto& load) {
  try {
    return load();
  } catch (const InputError& error) {
    faults.error("data that cannot be read", "{}", error.what());
    return {};
  }
}

CheckedSet counted(Dataset dataset, const Survey& survey) {
  std::vector<ClassCount> counts(dataset.classes.size());
  for (const Presence& presence : survey.presences) {
    for (const auto& [label, amount] : presence) {
      ++counts.at(label).images;
      counts.at(label).amount += amount;
    }
  }
  return {.dataset = std::move(dataset), .counts = std::move(counts)};
}

void find_shared_images(const DataCheck& check, const std::vector<Fingerprint>& train,
                        const std::vector<Fingerprint>& val, Faults& faults) {
  std::unordered_map<size_t, size_t> by_pixels;
  for (size_t i = 0; i < train.size(); ++i) by_pixels.emplace(train[i].pixels, i);
  const auto train_name = [&](size_t i) { return check.train.dataset.images[i].name; };
  const std::vector<int32_t> alike = find_look_alikes(val, train);
  for (size_t i = 0; i < val.size(); ++i) {
    const std::string& name = check.val->dataset.images[i].name;
    if (const auto same = by_pixels.find(val[i].pixels); same != by_pixels.end()) {
      faults.warn("images in both train and val, which flatter the scores",
                  "{} has the same pixels as train's {}", name, train_name(same->second));
    } else if (alike[i] >= 0) {
      faults.warn("images nearly the same as one in train", "{} looks like train's {}", name,
                  train_name(alike[i]));
    }
  }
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

DataCheck check_data(const Spec& spec, const SplitHistory& history) {
  Faults train_faults(Faults::Mode::kGather);
  Faults val_faults(Faults::Mode::kGather);
  Dataset train = gathering(
      train_faults, [&] { return load_train_sources(spec, {.training = true}, train_faults); });
  log_info("decoding {} training images", train.images.size());
  Survey train_survey = survey_images(spec, train, train_faults);

  std::optional<Dataset> val;
  Survey val_survey;
  if (is_given(spec.data.val)) {
    const LoadOptions options{.classes = train.classes, .refuse_new_classes = true};
    val = gathering(val_faults,
                    [&] { return load_dataset(spec, spec.data.val, options, val_faults); });
    log_info("decoding {} validation images", val->images.size());
    val_survey = survey_images(spec, *val, val_faults);
  } else if (is_split(spec.data) && !train.images.empty()) {
    SplitSets sets = split_set(spec, std::move(train), train_faults, history, &train_survey);
    train = std::move(sets.train);
    val = std::move(sets.val);
    val_survey = train_survey.only(sets.held);
    for (uint8_t& side : sets.held) side ^= 1U;
    train_survey = train_survey.only(sets.held);
  }

  DataCheck check{counted(std::move(train), train_survey)};
  check.train.faults = train_faults.groups();
  if (!val) return check;
  check.val = counted(std::move(*val), val_survey);
  find_shared_images(check, train_survey.prints, val_survey.prints, val_faults);
  compare_classes(check, val_faults);
  check.val->faults = val_faults.groups();
  return check;
}

}  // namespace maskwright
