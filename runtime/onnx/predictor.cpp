#include <fmt/ranges.h>

#include <maskwright/core/io/files.h>
#include <maskwright/core/log.h>
#include <maskwright/core/onnx/integrity.h>
#include <maskwright/data/image/pixels.h>
#include <maskwright/runtime/onnx/session.h>
#include <maskwright/runtime/onnx_predictor.h>
#include <maskwright/runtime/task_outputs.h>

namespace maskwright {
namespace exporting {
namespace {

class OnnxPredictor : public Predictor {
 public:
  OnnxPredictor(std::string_view bytes, const std::filesystem::path& file,
                const SessionOptions& options)
      : session_(open_session(bytes, file, options)),
        description_(from_metadata(session_->metadata(), file)),
        preprocessing_(preprocessing_for(description_.spec)) {
    if (description_.free_batch && options.batch_size > 0)
      description_.batch_size = options.batch_size;
  }

  [[nodiscard]] std::string device() const override { return session_->device(); }

  [[nodiscard]] const Spec& spec() const override { return description_.spec; }
  [[nodiscard]] const Classes& classes() const override { return description_.classes; }
  [[nodiscard]] int batch_size() const override { return description_.batch_size; }
  [[nodiscard]] std::vector<double> thresholds() const override { return description_.thresholds; }

  std::future<Arrays> predict(const Array& images) override {
    const auto [height, width] = spec().data.image_size.value();
    const int64_t count =
        description_.free_batch && !images.shape.empty() ? images.shape[0] : batch_size();
    const std::vector<int64_t> shape{count, height, width, spec().model.input_channels};
    if ((images.dtype != DType::kUInt8 && images.dtype != DType::kFloat32) ||
        images.shape != shape) {
      refuse("the exported model takes uint8 or float32 images of shape {}, not {}", shape,
             images.shape);
    }
    const Arrays outputs = description_.plain ? session_->run(kPlainInput, as_pixels(images))
                                              : session_->run(preprocessing_.input,
                                                              preprocess(images, preprocessing_));
    std::promise<Arrays> done;
    done.set_value(task<TaskOutputs>(spec()).from_export(outputs, spec()));
    return done.get_future();
  }

 private:
  /// In the type that a plain file takes.
  [[nodiscard]] Array as_pixels(const Array& images) const {
    const DType type = has_pixel_range(spec()) ? DType::kFloat32 : DType::kUInt8;
    if (images.dtype == type) return images;
    Array pixels = Array::empty(type, images.shape);
    for (int64_t n = 0; n < images.shape[0]; ++n)
      image_view(images, n).convertTo(image_view(pixels, n), pixel_type(spec()));
    return pixels;
  }
  std::unique_ptr<Session> session_;
  Description description_;
  Preprocessing preprocessing_;
};

}  // namespace

std::unique_ptr<Predictor> make_predictor(std::string_view bytes, const std::filesystem::path& file,
                                          const SessionOptions& options) {
  return std::make_unique<OnnxPredictor>(bytes, file, options);
}

std::unique_ptr<Predictor> open_export(const std::filesystem::path& file,
                                       const SessionOptions& options) {
  const std::string bytes = read_file(file);
  check_integrity(bytes, file);
  return make_predictor(bytes, file, options);
}

}  // namespace exporting

std::unique_ptr<Predictor> make_onnx_predictor(const std::filesystem::path& file) {
  return exporting::open_export(file, {});
}

}  // namespace maskwright
