#include <algorithm>

#include <maskwright/data/image/pixels.h>
#include <maskwright/data/loading/batch_maker.h>
#include <maskwright/data/task_data.h>

namespace maskwright {
namespace {

constexpr uint64_t kAugmentDraws = 0x6175676d656e74;  // Sets these apart from the model's draws.

Spec without_augmentation(Spec spec) {
  spec.data.augment = {.horizontal_flip = 0};
  return spec;
}

}  // namespace

BatchMaker::BatchMaker(const Spec& spec, const Dataset& dataset, const LoaderOptions& options)
    : spec_(options.augment ? spec : without_augmentation(spec)),

      options_(options),
      sampler_(spec_, dataset, options.batch_size * options.ranks, options.augment),
      filler_(task<TaskData>(spec).batch_filler(spec_, dataset, options)),
      cache_(spec_, dataset, options.cache_bytes, filler_->needs_label_maps(),
             sampler_.open_images()) {}

Draft BatchMaker::begin(int64_t index) const {
  const int count = options_.batch_size;
  const int first = options_.rank * count;
  const Sampler::Draw draw = sampler_.draw(index);
  Draft draft{{.index = index}, draw.bucket};
  draft.batch.images.assign(draw.images.begin() + first, draw.images.begin() + first + count);

  if (sampler_.open_images() > 0) draft.donors = draw.images;

  const cv::Size canvas = draw.bucket->canvas;
  const Allocator& allocator = options_.allocator;
  Arrays& arrays = draft.batch.arrays;
  arrays["images"] = empty_pixels(spec_, count, canvas, allocator);

  arrays["keys"] = Array::empty(DType::kInt64, {count}, allocator);
  uint64_t place = first;
  for (uint64_t& key : arrays["keys"].as<uint64_t>()) {
    key = Random{static_cast<uint64_t>(spec_.seed), static_cast<uint64_t>(index), place++}.bits();
  }
  filler_->begin(draft);
  return draft;
}

void BatchMaker::fill(Draft& draft, int entry) {
  const Arrays& arrays = draft.batch.arrays;
  Random random{arrays.at("keys").as<uint64_t>()[entry], kAugmentDraws};
  const Picture picture = cache_.get(draft.batch.images[entry], draft.bucket->images);
  draft.batch.images[entry] = picture.image;
  filler_->fill(draft, entry, picture, random, cache_);
}

Batch BatchMaker::finish(Draft draft) const {
  filler_->finish(draft);
  return std::move(draft.batch);
}

}  // namespace maskwright
