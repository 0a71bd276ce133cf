#include <opencv2/imgproc.hpp>

#include <algorithm>

#include <maskwright/data/loading/batch_filler.h>
#include <maskwright/data/semantic/semantic.h>
#include <maskwright/data/targets.h>
#include <maskwright/data/task_data.h>

namespace maskwright {

namespace {

void rotate(cv::Mat canvas, const cv::Mat& turn, int method, int border) {
  cv::warpAffine(canvas.clone(), canvas, turn, canvas.size(), method, cv::BORDER_CONSTANT,
                 cv::Scalar::all(border));
}

void paint_semantic_sample(const Spec& spec, const cv::Mat& pixels, const cv::Mat& labels,
                           Random& random, cv::Mat canvas, cv::Mat label_canvas) {
  const AugmentSpec& augment = spec.data.augment;
  const View view = draw_view(spec, pixels.size(), canvas.size(), random, /*may_crop=*/true);
  paint_view(pixels, view, spec.data.interpolation, canvas);
  jitter_colors(augment, random, canvas(view.visible));
  paint_view(labels, view, Interpolation::kNearest, label_canvas);
  const cv::Rect& shown = view.visible;
  label_canvas.rowRange(0, shown.y) = kIgnoreLabel;
  label_canvas.rowRange(shown.br().y, canvas.rows) = kIgnoreLabel;
  label_canvas.colRange(0, shown.x) = kIgnoreLabel;
  label_canvas.colRange(shown.br().x, canvas.cols) = kIgnoreLabel;
  if (augment.rotation == 0) return;
  const cv::Point2f centre = cv::Point2f(shown.tl() + shown.br() - cv::Point(1, 1)) / 2;
  const cv::Mat turn =
      cv::getRotationMatrix2D(centre, random.uniform(-augment.rotation, augment.rotation), 1);
  rotate(canvas, turn, cv::INTER_LINEAR, 0);
  rotate(label_canvas, turn, cv::INTER_NEAREST, kIgnoreLabel);
}

class MapFiller : public BatchFiller {
 public:
  MapFiller(Spec spec, Allocator allocator)
      : spec_(std::move(spec)), allocator_(std::move(allocator)) {}

  bool needs_label_maps() const override { return true; }

  void begin(Draft& draft) const override {
    Arrays& arrays = draft.batch.arrays;
    const std::vector<int64_t>& shape = arrays.at("images").shape;
    arrays["labels"] = Array::empty(DType::kUInt8, {shape[0], shape[1], shape[2]}, allocator_);
  }

  void fill(Draft& draft, int entry, const Picture& picture, Random& random,
            ImageCache& /*cache*/) const override {
    const Arrays& arrays = draft.batch.arrays;
    paint_semantic_sample(spec_, picture.pixels, picture.labels, random,
                          image_view(arrays.at("images"), entry),
                          image_view(arrays.at("labels"), entry));
  }

 private:
  Spec spec_;
  Allocator allocator_;
};

class Data : public TaskData {
  std::optional<Dataset> load_own(const Spec& spec, std::span<const DataSource> sources,
                                  const LoadOptions& options, Faults& faults) const override {
    const auto of_objects = [](const DataSource& source) {
      return !source.annotations.empty() || !source.shards.empty();
    };
    if (std::ranges::all_of(sources, of_objects)) return std::nullopt;
    if (std::ranges::any_of(sources, of_objects)) {
      refuse(
          "data.train: lists both mask files and labelled objects; its sources must be of one "
          "kind");
    }
    return load_mask_files(spec.data, sources, options, faults);
  }

  void check_targets(const Dataset& dataset, const Spec& /*spec*/, Faults& faults) const override {
    check_something_to_learn(dataset, {.crowds = true}, faults);
  }

  void settle_classes(Dataset& dataset, const Spec& spec, Faults& faults) const override {
    use_semantic_classes(dataset, spec.data, faults);
  }

  bool varies_canvas(const Spec& /*spec*/) const override { return false; }

  std::unique_ptr<BatchFiller> batch_filler(const Spec& spec, const Dataset& /*dataset*/,
                                            const LoaderOptions& options) const override {
    return std::make_unique<MapFiller>(spec, options.allocator);
  }

  Presence presence(const Dataset& dataset, const ImageRecord& image) const override {
    std::array<int64_t, 256> counts{};
    const cv::Mat labels = read_labels(dataset, image);
    for (int y = 0; y < labels.rows; ++y) {
      for (const uint8_t label : std::span(labels.ptr<uint8_t>(y), labels.cols)) ++counts[label];
    }
    Presence present;
    for (int label = 0; label < kIgnoreLabel; ++label) {
      if (counts[label] > 0) present.emplace_back(label, counts[label]);
    }
    return present;
  }

  std::string describe_amount(int64_t amount, int64_t total) const override {
    return fmt::format("{:.2f}%", 100 * (static_cast<double>(amount) / static_cast<double>(total)));
  }
};

}  // namespace

const TaskData& TaskData::unet() {
  static const Data part;
  return part;
}

}  // namespace maskwright
