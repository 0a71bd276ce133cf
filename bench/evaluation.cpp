// bench-evaluation SPEC [key=value ...]: times all of an evaluation but the model, which is what
// the processor must do to keep up with a GPU: decoding, fitting, pasting masks and scoring.
#include <algorithm>
#include <cmath>
#include <ctime>

#include <maskwright/core/random.h>
#include <maskwright/core/threads.h>
#include <maskwright/data/image/image.h>
#include <maskwright/eval/evaluate.h>

namespace {

using namespace maskwright;

/// Answers at once, with every slot full: boxes of all sizes, and ragged round masks.
class InstantPredictor : public Predictor {
 public:
  InstantPredictor(Spec spec, Classes classes)
      : spec_(std::move(spec)), classes_(std::move(classes)) {
    const int64_t slots = spec_.model.detection.max_detections;
    const int side = spec_.model.mask_resolution;
    outputs_ = {{"boxes", Array::empty(DType::kFloat32, {kBatch, slots, 4})},
                {"scores", Array::empty(DType::kFloat32, {kBatch, slots})},
                {"labels", Array::empty(DType::kInt32, {kBatch, slots})},
                {"masks", Array::empty(DType::kFloat32, {kBatch, slots, side, side})}};
    Random random{1};
    const double reach = std::ranges::min(*spec_.data.image_size) * 0.6;  // Clear of the padding.
    float* corner = outputs_["boxes"].as<float>().data();
    for (int64_t i = 0; i < kBatch * slots; ++i, corner += 4) {
      for (const int axis : {0, 1}) {
        const double length = reach * random.uniform(0.05, 1);
        corner[axis] = static_cast<float>(random.uniform(0, reach - length));
        corner[axis + 2] = corner[axis] + static_cast<float>(length);
      }
    }
    for (float& score : outputs_["scores"].as<float>())
      score = static_cast<float>(random.uniform());
    for (int32_t& label : outputs_["labels"].as<int32_t>())
      label = 1 + static_cast<int32_t>(random.below(classes_.size()));
    int64_t cell = 0;
    for (float& logit : outputs_["masks"].as<float>()) {
      const double radius =
          std::hypot(cell % side - side / 2, cell / side % side - side / 2) / side;
      logit = static_cast<float>(30 * (0.45 - radius) + random.uniform(-2, 2));
      ++cell;
    }
  }

  [[nodiscard]] const Spec& spec() const override { return spec_; }
  [[nodiscard]] const Classes& classes() const override { return classes_; }
  [[nodiscard]] int batch_size() const override { return kBatch; }
  std::future<Arrays> predict(const Array& /*images*/) override {
    return std::async(std::launch::deferred, [this] { return outputs_; });
  }

 private:
  static constexpr int64_t kBatch = 8;

  Spec spec_;
  Classes classes_;
  Arrays outputs_;
};

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc < 2) refuse("usage: bench-evaluation SPEC [key=value ...]");
    const Spec spec = load_spec(argv[1], {argv + 2, argv + argc});
    if (!spec.data.image_size || spec.task != TaskKind::kMaskRcnn)
      refuse("{}: set data.image_size, for Mask R-CNN", argv[1]);
    const Dataset dataset = load_dataset(spec, spec.data.val);
    InstantPredictor predictor(spec, dataset.classes);
    double seconds = 0;
    double images = 0;
    double detections = 0;
    const std::clock_t start = std::clock();
    while (seconds < 3) {
      const Evaluation evaluation = evaluate(predictor, dataset);
      seconds += evaluation.seconds;
      images += static_cast<double>(evaluation.images);
      detections += static_cast<double>(evaluation.detections.size());
    }
    const double cpu_ms = 1000.0 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    fmt::print(
        R"({{"cores": {}, "detections_per_image": {:.1f}, "images_per_second": {:.0f}, "cpu_ms_per_image": {:.2f}}})"
        "\n",
        available_cores(), detections / images, images / seconds, cpu_ms / images);
    return 0;
  } catch (const InputError& error) {
    log_line(LogLevel::kError, error.what());
    return 2;
  }
}
