#include <algorithm>

#include <maskwright/data/coco.h>
#include <maskwright/data/json_values.h>
#include <maskwright/data/parallel.h>
#include <maskwright/data/reading.h>
#include <maskwright/data/semantic/semantic.h>
#include <maskwright/data/shards/read.h>

namespace maskwright {
namespace {

/// The annotations of the images that the shards hold, with the shards' pixels.
Dataset read_truth_for(const Dataset& shards, const std::filesystem::path& annotations,
                       Faults& faults) {
  Dataset truth = read_coco(annotations, {}, faults);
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

Dataset read_objects(const DataSource& source, bool training, Faults& faults) {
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
  return read_coco(source.annotations,
                   source.images.empty() ? source.annotations.parent_path() : source.images,
                   faults);
}

void check_something_to_learn(const Dataset& dataset, const Spec& spec, Faults& faults) {
  constexpr std::string_view kCause = "sets with nothing to learn";
  const bool is_unet = spec.task == TaskKind::kUnet;
  const auto is_target = [&](const Object& object) { return is_unet || !object.crowd; };
  const auto has_mask = [&](const Object& object) {
    return is_target(object) && object.outline.kind != MaskKind::kNone;
  };
  if (dataset.objects.empty()) {
    faults.error(kCause, "{}: has no objects, so there is nothing to learn", dataset.name);
  } else if (std::ranges::none_of(dataset.objects, is_target)) {
    faults.error(kCause,
                 "{}: every object has iscrowd: 1, so there is nothing to learn; set iscrowd to 0 "
                 "for single objects",
                 dataset.name);
  } else if (is_unet || spec.model.include_mask) {
    if (std::ranges::none_of(dataset.objects, has_mask)) {
      return faults.error(
          kCause, "{}: no object has a segmentation, so there are no masks to learn{}",
          dataset.name, is_unet ? "" : "; set model.include_mask=false to train boxes only");
    }
    for (const Object& object : dataset.objects) {
      if (!is_target(object) || has_mask(object)) continue;
      faults.warn("objects without a mask",
                  "{}: an object of image {} has no segmentation and adds no mask loss",
                  dataset.name, dataset.images[object.image].id.text);
    }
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

}  // namespace

bool is_given(const DataSource& source) {
  return !source.annotations.empty() || !source.images.empty() || !source.shards.empty() ||
         !source.masks.empty() || !source.image_lists.empty();
}

Dataset load_dataset(const Spec& spec, const DataSource& source, const LoadOptions& options,
                     Faults& faults) {
  const bool is_unet = spec.task == TaskKind::kUnet;
  if (is_unet && source.annotations.empty() && source.shards.empty()) {
    return load_mask_files(spec.data, source, options, faults);
  }
  Dataset dataset = read_objects(source, options.training, faults);
  if (dataset.images.empty()) {
    faults.error("sets without images", "{}: has no images", dataset.name);
  } else if (options.training) {
    check_something_to_learn(dataset, spec, faults);
  }
  if (is_unet) use_semantic_classes(dataset, spec.data, faults);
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
