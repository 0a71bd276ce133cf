#include <algorithm>
#include <bit>

#include <maskwright/data/loading/batch_maker.h>

namespace maskwright {
namespace {

constexpr uint64_t kAugmentDraws = 0x6175676d656e74;  // Sets these apart from the model's draws.

Spec without_augmentation(Spec spec) {
  spec.data.augment = {.horizontal_flip = 0};
  return spec;
}

bool pastes(const Spec& spec) { return spec.data.augment.copy_paste.value_or(0) > 0; }

int64_t count_object_slots(const Spec& spec, const Dataset& dataset) {
  constexpr int64_t kStep = 32;
  int64_t most = 1;
  for (const ImageRecord& image : dataset.images)
    most = std::max<int64_t>(most, image.object_count);
  return ((pastes(spec) ? 2 : 1) * most + kStep - 1) / kStep * kStep;
}

/// Enough for nearly every batch, since each other capacity costs the trainer a CUDA graph.
uint64_t estimate_word_capacity(const Spec& spec, const Dataset& dataset, int batch_size) {
  constexpr uint64_t kLeast = 1 << 16;
  if (!spec.model.include_mask) return kLeast;
  // An occluded object becomes runs: two or so for each column of the canvas that it spans.
  const uint64_t occlusion = pastes(spec) ? input_size(spec).width / 2 : 0;
  uint64_t total = 0;
  uint64_t most = 0;
  for (const ImageRecord& image : dataset.images) {
    uint64_t words = 0;
    for (const Object& object : dataset.objects_of(image)) {
      if (!object.crowd) words += object.outline.words * (pastes(spec) ? 2 : 1) + occlusion;
    }
    total += words;
    most = std::max(most, words);
  }
  const uint64_t generous = 2 * total * batch_size / dataset.images.size() + 2 * most;
  return std::bit_ceil(std::max(kLeast, std::min(generous, most * batch_size)));
}

}  // namespace

BatchMaker::BatchMaker(const Spec& spec, const Dataset& dataset, const LoaderOptions& options)
    : spec_(options.augment ? spec : without_augmentation(spec)),
      dataset_(dataset),
      options_(options),
      sampler_(spec_, dataset, options.batch_size * options.ranks, options.augment),
      cache_(spec_, dataset, options.cache_bytes),
      object_slots_(count_object_slots(spec, dataset)),
      word_capacity_(estimate_word_capacity(spec, dataset, options.batch_size)) {}

Draft BatchMaker::begin(int64_t index) const {
  const int count = options_.batch_size;
  const int first = options_.rank * count;
  const Sampler::Draw draw = sampler_.draw(index);
  Draft draft{{.index = index}, draw.bucket, std::vector<Instances>(count)};
  draft.batch.images.assign(draw.images.begin() + first, draw.images.begin() + first + count);

  const cv::Size canvas = draw.bucket->canvas;
  const Allocator& allocator = options_.allocator;
  Arrays& arrays = draft.batch.arrays;
  arrays["images"] = Array::empty(
      DType::kUInt8, {count, canvas.height, canvas.width, spec_.model.input_channels}, allocator);
  if (spec_.task == TaskKind::kUnet) {
    arrays["labels"] = Array::empty(DType::kUInt8, {count, canvas.height, canvas.width}, allocator);
  }
  arrays["keys"] = Array::empty(DType::kInt64, {count}, allocator);
  uint64_t place = first;
  for (uint64_t& key : arrays["keys"].as<uint64_t>()) {
    key = Random{static_cast<uint64_t>(spec_.seed), static_cast<uint64_t>(index), place++}.bits();
  }
  return draft;
}

void BatchMaker::fill(Draft& draft, int entry) {
  const Arrays& arrays = draft.batch.arrays;
  Random random{arrays.at("keys").as<uint64_t>()[entry], kAugmentDraws};
  const Picture picture = cache_.get(draft.batch.images[entry], draft.bucket->images);
  draft.batch.images[entry] = picture.image;
  const cv::Mat canvas = image_view(arrays.at("images"), entry);
  if (spec_.task == TaskKind::kUnet) {
    return paint_semantic_sample(spec_, picture.pixels, picture.labels, random, canvas,
                                 image_view(arrays.at("labels"), entry));
  }
  const View view = draw_view(spec_, picture.pixels.size(), canvas.size(), random);
  paint_view(picture.pixels, view, spec_.data.interpolation, canvas);
  Instances& instances = draft.instances[entry];
  instances = view_objects(dataset_, dataset_.images[picture.image], view, canvas.size(),
                           spec_.data.skip_crowd);
  jitter_colors(spec_.data.augment, random, canvas(view.visible));
  if (random.chance(spec_.data.augment.copy_paste.value_or(0))) {
    paste_from_another_image(*draft.bucket, random, instances, canvas);
  }
}

void BatchMaker::paste_from_another_image(const Bucket& bucket, Random& random,
                                          Instances& instances, const cv::Mat& canvas) {
  const int donor = bucket.images[random.below(bucket.images.size())];
  const ImageRecord& record = dataset_.images[donor];
  const View view = draw_view(spec_, record.size(), canvas.size(), random);
  Instances pasted = view_objects(dataset_, record, view, canvas.size(), true);
  std::erase_if(pasted,
                [](const Instance& instance) { return instance.header.kind == MaskKind::kNone; });
  if (pasted.empty()) return;
  const size_t count = 1 + random.below(pasted.size());
  for (size_t i = 0; i < count; ++i)
    std::swap(pasted[i], pasted[i + random.below(pasted.size() - i)]);
  pasted.resize(count);

  const Picture picture = cache_.get(donor, bucket.images);
  if (picture.image != donor) return;
  thread_local cv::Mat source;
  source.create(canvas.size(), canvas.type());
  paint_view(picture.pixels, view, spec_.data.interpolation, source);
  jitter_colors(spec_.data.augment, random, source(view.visible));
  paste_instances(std::move(pasted), source, instances, canvas);
}

void BatchMaker::add_objects(Draft& draft) const {
  const auto has_target = [&](const Instance& instance) {
    return spec_.model.include_mask && instance.label != kCrowdLabel;
  };
  uint64_t needed = 0;
  for (const Instances& instances : draft.instances) {
    for (const Instance& instance : instances)
      needed += has_target(instance) ? instance.words.size() : 0;
  }
  const auto add = [&](const char* name, DType dtype, std::vector<int64_t> shape) {
    return draft.batch.arrays[name] = Array::zeros(dtype, std::move(shape), options_.allocator);
  };
  const int64_t count = options_.batch_size;
  const auto capacity = static_cast<int64_t>(std::max(word_capacity_, std::bit_ceil(needed)));
  const auto boxes = add("boxes", DType::kFloat32, {count, object_slots_, 4}).as<cv::Vec4f>();
  const auto labels = add("labels", DType::kInt32, {count, object_slots_}).as<int32_t>();
  const auto headers =
      add("mask_headers", DType::kInt32, {count, object_slots_, kMaskHeaderWords}).as<MaskHeader>();
  const auto words = add("mask_words", DType::kInt32, {capacity}).as<uint32_t>();

  int32_t offset = 0;
  for (int64_t entry = 0; entry < count; ++entry) {
    int64_t slot = entry * object_slots_;
    for (const Instance& instance : draft.instances[entry]) {
      const cv::Rect2d& box = instance.box;
      boxes[slot] = cv::Vec4d(box.x, box.y, box.br().x, box.br().y);
      labels[slot] = instance.label;
      if (has_target(instance)) {
        headers[slot] = instance.header;
        headers[slot].offset = offset;
        headers[slot].words = static_cast<int32_t>(instance.words.size());
        std::ranges::copy(instance.words, words.begin() + offset);
        offset += headers[slot].words;
      }
      ++slot;
    }
  }
}

Batch BatchMaker::finish(Draft draft) const {
  if (spec_.task == TaskKind::kMaskRcnn) add_objects(draft);
  return std::move(draft.batch);
}

}  // namespace maskwright
