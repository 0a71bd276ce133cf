#include <algorithm>
#include <map>
#include <optional>
#include <unordered_map>

#include <maskwright/core/threads.h>
#include <maskwright/data/ids.h>
#include <maskwright/data/reading.h>
#include <maskwright/data/shards/example.h>
#include <maskwright/data/shards/list.h>
#include <maskwright/data/shards/read.h>

namespace maskwright {
namespace {

// Records decoded at a time. Only their annotations wait in memory.
constexpr size_t kWindow = 2048;

/// Builds a Dataset from records, which bring their classes with them.
class DatasetBuilder {
 public:
  DatasetBuilder(std::string name, Faults& faults) : faults_(faults) {
    dataset_.name = std::move(name);
  }

  void add(DecodedExample example, const RecordPlace& place) {
    if (!settle_id(example.image, place)) return;
    std::vector<int32_t> classes;
    for (const Category& category : example.classes) classes.push_back(note(category, place));
    for (Object& object : example.objects) {
      object.image = static_cast<int32_t>(dataset_.images.size());
      object.category = classes[object.category];
      object.outline.offset += dataset_.outlines.size();
      dataset_.objects.push_back(object);
    }
    dataset_.outlines.insert(dataset_.outlines.end(), example.outlines.begin(),
                             example.outlines.end());
    dataset_.images.push_back(std::move(example.image));
  }

  Dataset finish() && {
    number_named_classes();
    for (Category& category : seen_) {
      if (category.name.empty()) category.name = category.id.text;
    }
    Classes& classes = dataset_.classes;
    for (const auto& entry : by_label_) classes.push_back(seen_[entry.second]);
    const auto before = [](const Category& a, const Category& b) { return id_less(a.id, b.id); };
    std::sort(classes.begin(), classes.end(), before);
    for (Object& object : dataset_.objects) {
      const auto found =
          std::lower_bound(classes.begin(), classes.end(), seen_[object.category], before);
      object.category = static_cast<int32_t>(found - classes.begin());
    }
    finish_objects(dataset_, faults_);
    return std::move(dataset_);
  }

 private:
  // Converters leave the id out, or give every image the same one. False for a second copy.
  bool settle_id(ImageRecord& image, const RecordPlace& place) {
    const size_t position = dataset_.images.size();
    if (image.id.text.empty()) image.id = {std::to_string(position + 1)};
    if (const auto [first, fresh] = by_id_.emplace(image.id.text, position); !fresh) {
      const ImageRecord& other = dataset_.images[first->second];
      if (other.name == image.name && other.bytes.length == image.bytes.length) {
        faults_.error("images in two records",
                      "{}: image {} is also in {}; does the pattern match two conversions?",
                      place.name(), image.id.text, other.bytes.file);
        return false;
      }
      faults_.warn("repeated image ids",
                   "{}: an image in {} has the id {} too; this one gets another", place.name(),
                   other.bytes.file, image.id.text);
      image.id = {fmt::format("{}#{}", image.id.text, position), true};
    }
    if (image.name.empty()) image.name = image.id.text;
    return true;
  }

  // The class's index in `seen_`.
  int32_t note(const Category& category, const RecordPlace& place) {
    const bool labelled = !category.id.text.empty();
    const auto [entry, fresh] = (labelled ? by_label_ : by_name_)
                                    .emplace(labelled ? category.id.text : category.name,
                                             static_cast<int32_t>(seen_.size()));
    if (fresh) seen_.push_back(category);
    std::string& name = seen_[entry->second].name;
    if (name.empty()) name = category.name;
    if (!category.name.empty() && category.name != name) {
      faults_.error(
          "labels with two names",
          "{}: label {} is '{}' here and '{}' earlier; convert all shards from one list of "
          "categories",
          place.name(), category.id.text, category.name, name);
    }
    return entry->second;
  }

  // A class that has only a name joins a label of that name, or takes the next free number.
  void number_named_classes() {
    std::map<std::string, Id> labels;
    for (const auto& entry : by_label_) {
      labels.emplace(seen_[entry.second].name, seen_[entry.second].id);
    }
    int64_t next = 1;
    for (const auto& [name, index] : by_name_) {
      if (const auto label = labels.find(name); label != labels.end()) {
        seen_[index].id = label->second;
        continue;
      }
      while (!by_label_.emplace(std::to_string(next), index).second) ++next;
      seen_[index].id = {std::to_string(next)};
    }
  }

  Faults& faults_;
  Dataset dataset_;
  Classes seen_;
  std::map<std::string, int32_t> by_label_;
  std::map<std::string, int32_t> by_name_;
  std::unordered_map<std::string, size_t> by_id_;
};

}  // namespace

Dataset read_shards(const std::filesystem::path& pattern, Faults& faults) {
  const std::vector<std::string> files = list_shards(pattern, faults);
  std::vector<std::vector<RecordPlace>> shards(files.size());
  parallel_for(files.size(), [&](size_t s) { shards[s] = locate_records(files[s], faults); });

  std::vector<RecordPlace> places;
  std::map<std::string_view, size_t> lengths;
  for (size_t s = 0; s < files.size(); ++s) {
    places.insert(places.end(), shards[s].begin(), shards[s].end());
    lengths[files[s]] = shards[s].size();
  }
  std::stable_sort(places.begin(), places.end(),
                   [](const RecordPlace& a, const RecordPlace& b) { return a.index < b.index; });
  if (places.empty())
    faults.error("broken shards", "{}: the shards hold no records", pattern.string());
  // Converters deal records out in turn, so a shard is empty only where there are few of them.
  for (const auto& [file, length] : lengths) {
    if (length == 0 && places.size() > files.size()) {
      faults.warn("empty shards", "{} has no records; was it copied whole?", file);
    }
  }

  DatasetBuilder builder(pattern.string(), faults);
  for (size_t start = 0; start < places.size(); start += kWindow) {
    const auto window = std::span(places).subspan(start, std::min(kWindow, places.size() - start));
    std::vector<std::optional<DecodedExample>> examples(window.size());
    parallel_for(window.size(), [&](size_t i) {
      try {
        examples[i] = decode_example(read_record(window[i]), window[i]);
      } catch (const InputError& error) {
        faults.error("broken records", "{}", error.what());
      }
    });
    for (size_t i = 0; i < window.size(); ++i) {
      if (!examples[i]) continue;
      const size_t length = lengths[window[i].file];
      if (const size_t stated = examples[i]->shard_records.value_or(0); stated > length) {
        faults.error("broken shards",
                     "{} is cut off after {} of its {} records; copy or convert the shard again",
                     window[i].file, length, stated);
      }
      builder.add(std::move(*examples[i]), window[i]);
    }
  }
  return std::move(builder).finish();
}

}  // namespace maskwright
