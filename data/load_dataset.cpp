#include <algorithm>

#include <maskwright/core/threads.h>
#include <maskwright/data/formats/labels.h>
#include <maskwright/data/json/values.h>
#include <maskwright/data/reading.h>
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
  if (options.training || &source == &spec.data.train) return Split::kTrain;
  if (&source == &spec.data.test) return Split::kTest;
  return &source == &spec.data.val || !options.classes.empty() ? Split::kVal : Split::kAll;
}

Dataset read_objects(const DataSource& source, bool training, Split split, Faults& faults) {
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
  return read_label_set(source.annotations, source.images, faults, split);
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

}  // namespace

Dataset load_dataset(const Spec& spec, const DataSource& source, const LoadOptions& options,
                     Faults& faults) {
  const TaskData& labels = task<TaskData>(spec);
  if (std::optional<Dataset> own = labels.load_own(spec, source, options, faults))
    return std::move(*own);
  Dataset dataset = read_objects(source, options.training, split_of(spec, source, options), faults);
  if (dataset.images.empty()) {
    faults.error("sets without images", "{}: has no images", dataset.name);
  } else if (options.training) {
    labels.check_targets(dataset, spec, faults);
  }
  labels.settle_classes(dataset, spec, faults);
  if (!options.classes.empty()) match_classes(dataset, options.classes, faults);
  check_images(dataset, faults);
  return dataset;
}

Dataset load_dataset(const Spec& spec, const DataSource& source, const LoadOptions& options) {
  Faults faults;
  Dataset dataset = load_dataset(spec, source, options, faults);
  faults.log_warnings();
  parallel_for(images_to_decode(dataset, spec, options),
               [&](size_t i) { (void)read_image(dataset.images[i], spec.model.input_channels); });
  return dataset;
}

}  // namespace maskwright
