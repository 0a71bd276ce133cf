#include <algorithm>
#include <array>
#include <unordered_map>
#include <unordered_set>

#include <maskwright/core/limits.h>
#include <maskwright/core/random.h>
#include <maskwright/core/text.h>
#include <maskwright/core/unicode/forms.h>
#include <maskwright/data/check/near_copies.h>
#include <maskwright/data/reading.h>
#include <maskwright/data/sets/sides.h>
#include <maskwright/data/sets/split.h>

namespace maskwright {
namespace {

using Names = std::vector<std::string>;

// Of `unlikeness`: one scene, frames in which little moves, copies, and equal pixels.
constexpr std::array kTolerances{0.1, 0.02, 0.003, 0.0};
constexpr double kLargestScene = 0.6;  // A larger share of the images is a common background.
constexpr size_t kMostNameBytes = kMaxSpecBytes / 3;

/// A name that repeats, as in two sources, gets a number from its second time on.
Names names_of(const Dataset& dataset) {
  Names names;
  std::unordered_map<std::string, int> seen;
  for (const ImageRecord& image : dataset.images) {
    const std::string name = composed(to_utf8(image.name.empty() ? image.id.text : image.name));
    const int count = ++seen[name];
    names.push_back(count == 1 ? name : fmt::format("{} ({})", name, count));
  }
  return names;
}

/// A name, and then ever shorter ends of it. Names start below the folder that all images share, so
/// they grow when a second folder is added.
Names endings_of(const std::string& name) {
  Names endings{name};
  for (size_t at = name.find('/'); at != name.npos; at = name.find('/', at + 1))
    endings.push_back(name.substr(at + 1));
  return endings;
}

/// The loosest grouping that leaves enough outside its largest group.
std::vector<int32_t> near_copies_in(const Dataset& dataset, const Survey& survey, double share,
                                    Faults& faults) {
  std::vector<std::vector<int32_t>> levels = group_near_copies(survey.prints, kTolerances);
  const auto count = static_cast<double>(survey.prints.size());
  for (size_t level = 0; level + 1 < levels.size(); ++level) {
    std::vector<int> sizes(survey.prints.size());
    for (const int32_t group : levels[level]) ++sizes[group];
    if (std::ranges::max(sizes) <= count * (level == 0 ? kLargestScene : 1 - share / 2))
      return std::move(levels[level]);
  }
  if (levels.front() != levels.back()) {
    faults.warn("sets whose images all look alike",
                "{}: nearly all images look alike, so the held-out ones resemble those that are "
                "trained on, and their scores flatter the model",
                dataset.name);
  }
  return std::move(levels.back());
}

std::vector<uint8_t> choose_images(const Spec& spec, const Dataset& dataset, const Survey& survey,
                                   const SplitHistory& history, Faults& faults) {
  using Past = ImageGroup::Past;
  if (dataset.images.empty()) return {};
  const Names names = names_of(dataset);
  const std::unordered_set<std::string> was_held(history.held_out.begin(), history.held_out.end());
  const std::unordered_set<uint32_t> was_trained(history.trained.begin(), history.trained.end());
  const auto seed = static_cast<uint64_t>(spec.data.split_seed.value_or(spec.seed));
  const std::vector<int32_t> roots = near_copies_in(dataset, survey, spec.data.split, faults);

  // A group draws by its first name, so later frames of a video join it where it is.
  std::vector<size_t> by_name(names.size());
  for (size_t i = 0; i < by_name.size(); ++i) by_name[i] = i;
  std::ranges::sort(by_name, [&](size_t a, size_t b) { return names[a] < names[b]; });
  std::vector<ImageGroup> groups;
  std::unordered_map<int32_t, size_t> group_of_root;
  std::unordered_set<std::string> file_names;
  for (const size_t i : by_name) {
    const Names endings = endings_of(names[i]);
    const uint32_t hash =
        crc32_of(file_names.insert(endings.back()).second ? endings.back() : names[i]);
    const auto [place, first] = group_of_root.emplace(roots[i], groups.size());
    if (first) groups.push_back({.draw = Random{seed, hash}.uniform()});
    ImageGroup& group = groups[place->second];
    ++group.images;
    for (const auto& [label, amount] : survey.presences[i]) {
      if (std::ranges::count(group.classes, label) == 0) group.classes.push_back(label);
    }
    for (const std::string& name : endings) {
      const bool held = was_held.contains(name);
      if (!held && !was_trained.contains(crc32_of(name))) continue;
      group.past = held ? std::max(group.past, Past::kHeldOut) : Past::kTrained;
      break;
    }
  }

  const std::vector<uint8_t> sides = choose_sides(groups, dataset.classes.size(), spec.data.split);
  std::vector<uint8_t> held;
  held.reserve(roots.size());
  for (const int32_t root : roots) held.push_back(sides[group_of_root.at(root)]);
  if (std::ranges::count(held, 1) == 0) {
    faults.warn("sets that are too small to split",
                "{}: data.split finds no image that training can spare, so nothing is scored",
                dataset.name);
  }
  return held;
}

std::vector<uint8_t> named_images(const Names& wanted, const Dataset& dataset, Faults& faults) {
  std::unordered_set<std::string> open(wanted.begin(), wanted.end());
  std::vector<uint8_t> held;
  const Names names = names_of(dataset);
  for (const std::string& name : names) held.push_back(open.erase(name) > 0);
  for (size_t i = 0; i < names.size() && !open.empty(); ++i) {
    for (const std::string& name : endings_of(names[i])) held[i] = held[i] || open.erase(name) > 0;
  }
  if (std::ranges::count(held, 1) == 0) {
    faults.error("held-out images that the data lacks",
                 "{}: has none of the images of data.held_out, such as {}; set data.held_out=[] to "
                 "have data.split choose anew",
                 dataset.name, wanted.front());
    return held;
  }
  if (std::ranges::count(held, 0) == 0) {
    faults.error("sets with nothing to learn", "{}: data.held_out leaves no image to train on",
                 dataset.name);
  }
  for (const std::string& name : open) {
    faults.warn("held-out images that the data lacks",
                "{}: has no image {}, which data.held_out names", dataset.name, name);
  }
  return held;
}

SplitHistory record_of(const Names& names, const std::vector<uint8_t>& held) {
  SplitHistory record;
  size_t bytes = 0;
  for (size_t i = 0; i < names.size(); ++i) {
    if (held[i] == 0) {
      record.trained.push_back(crc32_of(names[i]));
    } else {
      bytes += record.held_out.emplace_back(names[i]).size() + 4;
    }
  }
  if (bytes > kMostNameBytes) record.held_out.clear();
  return record;
}

}  // namespace

bool is_split(const DataSpec& data) {
  return !is_given(data.val) && (data.split > 0 || !data.held_out.empty());
}

bool has_val_set(const DataSpec& data) { return is_given(data.val) || is_split(data); }

SplitSets split_set(const Spec& spec, Dataset whole, Faults& faults, const SplitHistory& history,
                    const Survey* survey) {
  SplitSets sets;
  if (!spec.data.held_out.empty()) {
    sets.held = named_images(spec.data.held_out, whole, faults);
  } else if (survey != nullptr) {
    sets.held = choose_images(spec, whole, *survey, history, faults);
  } else {
    const Survey own = survey_images(spec, whole, faults);
    sets.held = choose_images(spec, whole, own, history, faults);
  }
  sets.record = record_of(names_of(whole), sets.held);
  if (std::ranges::count(sets.held, 1) > 0) {
    sets.val = whole;
    keep_images(*sets.val, sets.held);
  }
  std::vector<uint8_t> trained = sets.held;
  for (uint8_t& side : trained) side ^= 1U;
  keep_images(whole, trained);
  sets.train = std::move(whole);
  return sets;
}

}  // namespace maskwright
