#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <bit>
#include <numeric>

#include <maskwright/data/loading/visits.h>
#include <maskwright/tasks/mask_rcnn/batches.h>

namespace maskwright {

namespace {

bool pastes(const Spec& spec) { return spec.data.augment.copy_paste.value_or(0) > 0; }

/// Whether a sample may hold the objects of several images.
bool mixes(const Spec& spec) { return pastes(spec) || spec.data.augment.mosaic > 0; }

/// The most that one sample of the image holds. `amount` gives an object's.
template <typename Amount>
int64_t most_in_a_sample(const Spec& spec, const Dataset& dataset, const ImageRecord& image,
                         const Amount& amount) {
  constexpr uint32_t kFewObjects = 128;  // Their slots cost little, in or out of a tile.
  std::vector<int64_t> amounts;
  for (const Object& object : dataset.objects_of(image)) amounts.push_back(amount(object));
  return spec.data.tiles.enabled && image.object_count > kFewObjects
             ? most_in_a_tile(spec, dataset, image, amounts)
             : std::accumulate(amounts.begin(), amounts.end(), int64_t{0});
}

int64_t count_object_slots(const Spec& spec, const Dataset& dataset) {
  constexpr int64_t kStep = 32;
  int64_t most = 1;
  for (const ImageRecord& image : dataset.images)
    most = std::max(most, most_in_a_sample(spec, dataset, image, [](const Object&) { return 1; }));
  return ((mixes(spec) ? 2 : 1) * most + kStep - 1) / kStep * kStep;
}

/// Enough for nearly every batch, since each other capacity costs the trainer a CUDA graph.
uint64_t estimate_word_capacity(const Spec& spec, const Dataset& dataset, int batch_size) {
  constexpr uint64_t kLeast = 1 << 16;
  if (!spec.model.include_mask) return kLeast;
  // An occluded object becomes runs: two or so for each column of the canvas that it spans.
  const AugmentSpec& augment = spec.data.augment;
  const bool redraws = mixes(spec) || augment.quarter_turn > 0 || augment.rotation > 0;
  const uint64_t occlusion = redraws ? input_size(spec).width / 2 : 0;
  uint64_t total = 0;
  uint64_t most = 0;
  for (const ImageRecord& image : dataset.images) {
    const uint64_t words = most_in_a_sample(spec, dataset, image, [&](const Object& object) {
      return object.crowd ? 0
                          : static_cast<int64_t>(
                                object.outline.words * uint64_t{mixes(spec) ? 2U : 1U} + occlusion);
    });
    total += words;
    most = std::max(most, words);
  }
  const uint64_t generous = 2 * total * batch_size / dataset.images.size() + 2 * most;
  return std::bit_ceil(std::max(kLeast, std::min(generous, most * batch_size)));
}

class ObjectFiller : public BatchFiller {
 public:
  ObjectFiller(const Spec& spec, const Dataset& dataset, const LoaderOptions& options)
      : spec_(spec),
        dataset_(dataset),
        options_(options),
        object_slots_(count_object_slots(spec, dataset)),
        word_capacity_(estimate_word_capacity(spec, dataset, options.batch_size)) {}

  bool needs_label_maps() const override { return false; }

  void begin(Draft& draft) const override { draft.instances.resize(options_.batch_size); }

  void fill(Draft& draft, int entry, const Picture& picture, Random& random,
            ImageCache& cache) const override {
    const cv::Mat canvas = image_view(draft.batch.arrays.at("images"), entry);
    Instances& instances = draft.instances[entry];
    const std::optional<double>& mosaic = spec_.data.augment.mosaic;
    const bool joins = !is_late(draft) && mosaic > 0 && random.chance(*mosaic);
    if (joins) instances = paint_mosaic(draft, picture, random, canvas, cache);
    // No object may be painted and not labelled, so a mosaic that is too full gives way.
    if (!joins || std::ssize(instances) > object_slots_ / (pastes(spec_) ? 2 : 1))
      instances = paint(draft, picture, random, canvas, {{}, canvas.size()});
    if (random.chance(spec_.data.augment.copy_paste.value_or(0))) {
      paste_from_another_image(draft, random, instances, canvas, cache);
    }
  }

  void finish(Draft& draft) const override {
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
        add("mask_headers", DType::kInt32, {count, object_slots_, kMaskHeaderWords})
            .as<MaskHeader>();
    const auto words = add("mask_words", DType::kInt32, {capacity}).as<uint32_t>();

    const int64_t named = std::ssize(spec_.data.attributes);
    const auto attributes =
        named > 0 ? add("attributes", DType::kFloat32, {count, object_slots_, named}).as<float>()
                  : std::span<float>();
    int32_t offset = 0;
    for (int64_t entry = 0; entry < count; ++entry) {
      int64_t slot = entry * object_slots_;
      for (const Instance& instance : draft.instances[entry]) {
        const cv::Rect2d& box = instance.box;
        boxes[slot] = cv::Vec4d(box.x, box.y, box.br().x, box.br().y);
        labels[slot] = instance.label;
        std::copy_n(instance.attributes.begin(), named, attributes.begin() + slot * named);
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

 private:
  /// A run ends on images that are whole and upright, like those that the model will meet.
  bool is_late(const Draft& draft) const {
    constexpr double kLateFrom = 0.7;
    const TrainSpec& train = spec_.train;
    return train.steps && static_cast<double>(draft.batch.index) >=
                              kLateFrom * static_cast<double>(*train.steps * train.accumulate);
  }

  /// Writes all of `cell`.
  Instances paint(const Draft& draft, const Picture& picture, Random& random, const cv::Mat& canvas,
                  cv::Rect cell) const {
    Turn turn = draw_turn(spec_.data.augment, random);
    if (is_late(draft)) turn.quarters = 0;
    const bool turned = turn.quarters > 0 || turn.degrees != 0;
    const bool direct = !turned && cell.size() == canvas.size();
    const cv::Mat upright = direct ? canvas : cv::Mat(turn.upright(cell.size()), canvas.type());
    const View view = draw_view(spec_, picture.pixels.size(), upright.size(), random);
    paint_view(picture.pixels, view, spec_.data.interpolation, upright);
    Instances instances = view_objects(dataset_, dataset_.images[picture.image], view,
                                       upright.size(), spec_.data.skip_crowd);
    jitter_colors(spec_.data.augment, random, upright(view.visible));
    if (direct) return instances;

    const cv::Point2d pivot = cv::Point2d(view.visible.tl() + view.visible.br()) / 2;
    if (turned) {
      cv::warpAffine(upright, canvas(cell), between_centres(turn.onto({{}, cell.size()}, pivot)),
                     cell.size(), turn.degrees != 0 ? cv::INTER_LINEAR : cv::INTER_NEAREST);
    } else {
      upright.copyTo(canvas(cell));
    }
    return move_instances(std::move(instances), upright.size(), turn.onto(cell, pivot), cell,
                          canvas.size());
  }

  /// Crops of this image and three more, each at the scale that it would have alone.
  Instances paint_mosaic(const Draft& draft, const Picture& first, Random& random,
                         const cv::Mat& canvas, ImageCache& cache) const {
    const auto cut = [&](int side) { return static_cast<int>(side * random.uniform(0.3, 0.7)); };
    const cv::Point cross{cut(canvas.cols), cut(canvas.rows)};
    Instances all;
    for (const cv::Point corner : {cv::Point(), cv::Point(canvas.cols, 0),
                                   cv::Point(0, canvas.rows), cv::Point(canvas.size())}) {
      const Picture picture = corner == cv::Point()
                                  ? first
                                  : cache.get(draw_donor(draft, random), draft.bucket->images);
      std::ranges::move(paint(draft, picture, random, canvas, {corner, cross}),
                        std::back_inserter(all));
    }
    return all;
  }

  static int draw_donor(const Draft& draft, Random& random) {
    const std::vector<int>& donors = draft.donors.empty() ? draft.bucket->images : draft.donors;
    return donors[random.below(donors.size())];
  }

  void paste_from_another_image(const Draft& draft, Random& random, Instances& instances,
                                const cv::Mat& canvas, ImageCache& cache) const {
    const int donor = draw_donor(draft, random);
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

    const Picture picture = cache.get(donor, draft.bucket->images);
    if (picture.image != donor) return;
    thread_local cv::Mat source;
    source.create(canvas.size(), canvas.type());
    paint_view(picture.pixels, view, spec_.data.interpolation, source);
    jitter_colors(spec_.data.augment, random, source(view.visible));
    paste_instances(std::move(pasted), source, instances, canvas);
  }

  Spec spec_;
  const Dataset& dataset_;
  LoaderOptions options_;
  int64_t object_slots_;
  uint64_t word_capacity_;
};

}  // namespace

std::unique_ptr<BatchFiller> make_object_filler(const Spec& spec, const Dataset& dataset,
                                                const LoaderOptions& options) {
  return std::make_unique<ObjectFiller>(spec, dataset, options);
}

}  // namespace maskwright
