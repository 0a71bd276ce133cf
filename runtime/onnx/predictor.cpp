#include <fmt/ranges.h>

#include <maskwright/core/io/files.h>
#include <maskwright/core/log.h>
#include <maskwright/core/onnx/integrity.h>
#include <maskwright/runtime/onnx/session.h>
#include <maskwright/runtime/onnx_predictor.h>
#include <maskwright/runtime/task_outputs.h>

namespace maskwright {
namespace exporting {
namespace {

class OnnxPredictor : public Predictor {
 public:
  OnnxPredictor(std::string_view bytes, const std::filesystem::path& file)
      : session_(open_session(bytes, file)),
        description_(from_metadata(session_->metadata(), file)),
        preprocessing_(preprocessing_for(description_.spec)) {}

  [[nodiscard]] const Spec& spec() const override { return description_.spec; }
  [[nodiscard]] const Classes& classes() const override { return description_.classes; }
  [[nodiscard]] int batch_size() const override { return description_.batch_size; }

  std::future<Arrays> predict(const Array& images) override {
    const auto [height, width] = spec().data.image_size.value();
    const std::vector<int64_t> shape{batch_size(), height, width, spec().model.input_channels};
    if ((images.dtype != DType::kUInt8 && images.dtype != DType::kFloat32) ||
        images.shape != shape) {
      refuse("the exported model takes uint8 or float32 images of shape {}, not {}", shape,
             images.shape);
    }
    const Arrays outputs = session_->run(preprocessing_.input, preprocess(images, preprocessing_));
    std::promise<Arrays> done;
    done.set_value(task<TaskOutputs>(spec()).from_export(outputs, spec()));
    return done.get_future();
  }

 private:
  std::unique_ptr<Session> session_;
  Description description_;
  Preprocessing preprocessing_;
};

}  // namespace

std::unique_ptr<Predictor> make_predictor(std::string_view bytes,
                                          const std::filesystem::path& file) {
  return std::make_unique<OnnxPredictor>(bytes, file);
}

}  // namespace exporting

std::unique_ptr<Predictor> make_onnx_predictor(const std::filesystem::path& file) {
  const std::string bytes = read_file(file);
  exporting::check_integrity(bytes, file);
  return exporting::make_predictor(bytes, file);
}

}  // namespace maskwright
