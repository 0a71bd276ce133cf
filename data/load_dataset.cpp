#include <algorithm>
#include <cmath>
#include <span>

#include <maskwright/core/threads.h>
#include <maskwright/data/check/objects.h>
#include <maskwright/data/formats/labels.h>
#include <maskwright/data/json/values.h>
#include <maskwright/data/reading.h>
#include <maskwright/data/sets/join.h>
#include <maskwright/data/sets/sources.h>
#include <maskwright/data/shards/read.h>
#include <maskwright/data/task_data.h>

namespace maskwright {
namespace {

/// The annotations of the images that the shards hold, with the shards' pixels.
Dataset read_truth_for(const Dataset& shards, const std::filesystem::path& annotations,
                       Faults& faults) {
  Dataset truth = read_truth(annotations, faults);
  IdIndex index;
  for (size_t i = 0; i < truth.images.size(); ++i)
    index.add(truth.images[i].id, static_cast<int32_t>(i));
  std::vector<uint8_t> in_shards(truth.images.size());
  for (const ImageRecord& image : shards.images) {
    const int32_t found = index.find(image.id);
    if (found < 0) {
      faults.error("images that the annotations lack",
                   "{}: image {} is not in {}; are they of different splits?", image.bytes.file,
                   image.id.text, truth.name);
      continue;
    }
    truth.images[found].bytes = image.bytes;
    in_shards[found] = 1;
  }
  for (size_t i = 0; i < in_shards.size(); ++i) {
    if (in_shards[i] != 0) continue;
    faults.warn("images that the shards lack", "{}: image {} is not in {} and is left out",
                truth.name, truth.images[i].id.text, shards.name);
  }
  keep_images(truth, in_shards);
  return truth;
}

/// What is meant if `source` names labels that hold several splits, as data.yaml does.
Split split_of(const Spec& spec, const DataSource& source, const LoadOptions& options) {
  if (options.training) return Split::kTrain;
  if (&source == &spec.data.test) return Split::kTest;
  return &source == &spec.data.val || !options.classes.empty() ? Split::kVal : Split::kAll;
}

Dataset read_objects(const Spec& spec, const DataSource& source, bool training, Split split,
                     Faults& faults) {
  if (!source.shards.empty()) {
    Dataset shards = read_shards(source.shards, faults);
    if (training || source.annotations.empty()) return shards;
    return read_truth_for(shards, source.annotations, faults);
  }
  if (source.annotations.empty()) {
    refuse("the data{} names neither annotations nor shards{}",
           source.images.empty() ? "" : " in " + source.images.string(),
           source.masks.empty() ? "" : "; a folder of masks needs task: unet");
  }
  return read_label_set(source.annotations, source.images, faults, split, spec.data.attributes);
}

void check_attributes(const Dataset& dataset, const DataSpec& data, Faults& faults) {
  for (size_t i = 0; i < data.attributes.size(); ++i) {
    const auto lacks = [&](const Object& object) { return std::isnan(object.attributes.at(i)); };
    if (!std::ranges::all_of(dataset.objects, lacks)) continue;
    faults.error("attributes that no object has",
                 "{}: no object has the number \"{}\" of data.attributes; only COCO files carry "
                 "it, beside bbox or in attributes",
                 dataset.name, data.attributes[i]);
  }
}

/// How many images, from the first, to decode before they are used: only that finds damage in the
/// middle of a file. Scoring cannot do without an image, and would find out after hours of
/// training. The loader can, so a large training set starts at once.
size_t images_to_decode(const Dataset& dataset, const Spec& spec, const LoadOptions& options) {
  constexpr int64_t kSmallSetPixels = 1'000'000'000;
  const size_t all = dataset.images.size();
  if (options.training) {
    int64_t pixels = 0;
    for (const ImageRecord& image : dataset.images) pixels += int64_t{image.width} * image.height;
    return pixels <= kSmallSetPixels ? all : 0;
  }
  if (options.classes.empty()) return 0;  // No model is scored on it.
  return spec.evaluate.max_images > 0 ? std::min<size_t>(all, spec.evaluate.max_images) : all;
}

void decode_first(const Dataset& dataset, const Spec& spec, const LoadOptions& options) {
  parallel_for(images_to_decode(dataset, spec, options),
               [&](size_t i) { (void)read_stored(dataset.images[i]); });
}

Dataset load_sources(const Spec& spec, std::span<const DataSource> sources, Split split,
                     const LoadOptions& options, Faults& faults) {
  const TaskData& labels = task<TaskData>(spec);
  if (std::optional<Dataset> own = labels.load_own(spec, sources, options, faults))
    return std::move(*own);
  // Held-out images are scored with the labels that they would have been trained with.
  const bool as_trained = options.training || (split == Split::kTrain && is_split(spec.data));
  std::vector<Dataset> parts;
  for (const DataSource& source : sources) {
    Dataset& part = parts.emplace_back(read_objects(spec, source, as_trained, split, faults));
    if (part.images.empty()) faults.error("sets without images", "{}: has no images", part.name);
  }
  const auto check_part = [&](Dataset& part) {
    check_images(part, faults);
    warn_of_unused_pages(part, spec.data, faults);
    if (options.training || !options.classes.empty()) check_objects(part, faults);
  };
  // Messages name a source, and its own ids.
  if (sources.size() > 1) std::ranges::for_each(parts, check_part);
  Dataset dataset = join_sets(std::move(parts), faults);
  if (options.training && !dataset.images.empty()) {
    labels.check_targets(dataset, spec, faults);
    check_attributes(dataset, spec.data, faults);
  }
  labels.settle_classes(dataset, spec, faults);
  if (!options.classes.empty())
    match_classes(dataset, options.classes, faults, options.refuse_new_classes);
  if (sources.size() == 1) check_part(dataset);
  return dataset;
}

}  // namespace

Dataset load_train_sources(const Spec& spec, const LoadOptions& options, Faults& faults) {
  std::vector<DataSource> sources{spec.data.train};
  sources.insert(sources.end(), spec.data.more_train.begin(), spec.data.more_train.end());
  return load_sources(spec, sources, Split::kTrain, options, faults);
}

SplitSets load_train_sets(const Spec& spec, const SplitHistory& history) {
  const LoadOptions options{.training = true};
  Faults faults;
  SplitSets sets{load_train_sources(spec, options, faults)};
  if (is_split(spec.data)) sets = split_set(spec, std::move(sets.train), faults, history);
  faults.log_warnings();
  if (is_split(spec.data) && spec.data.held_out.empty()) return sets;  // Choosing decoded them all.
  decode_first(sets.train, spec, options);
  if (sets.val) decode_first(*sets.val, spec, {.classes = sets.train.classes});
  return sets;
}

Dataset load_dataset(const Spec& spec, const DataSource& source, const LoadOptions& options,
                     Faults& faults) {
  const bool is_train = &source == &spec.data.train;
  if (!is_train && !(&source == &spec.data.val && is_split(spec.data)))
    return load_sources(spec, {&source, 1}, split_of(spec, source, options), options, faults);
  Dataset whole = load_train_sources(spec, options, faults);
  if (!is_split(spec.data)) return whole;
  SplitSets sets = split_set(spec, std::move(whole), faults);
  if (is_train) return std::move(sets.train);
  if (!sets.val) refuse("{}: no image is held out, so there is nothing to score", sets.train.name);
  return std::move(*sets.val);
}

Dataset load_dataset(const Spec& spec, const DataSource& source, const LoadOptions& options) {
  Faults faults;
  Dataset dataset = load_dataset(spec, source, options, faults);
  faults.log_warnings();
  decode_first(dataset, spec, options);
  return dataset;
}

}  // namespace maskwright
