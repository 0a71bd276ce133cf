#include <torch/utils.h>

#include <maskwright/core/ops/device.h>
#include <maskwright/core/ops/fused_convolution.h>
#include <maskwright/core/ops/step_runner.h>
#include <maskwright/models/model.h>
#include <maskwright/models/model_predictor.h>

namespace maskwright {
namespace {

class ModelPredictor : public Predictor {
 public:
  ModelPredictor(std::shared_ptr<Model> model, int batch_size)
      : model_(std::move(model)),
        batch_size_(batch_size),
        device_(open_device(model_->spec.device)),
        execution_(execution_for(model_->spec, device_)),
        folded_(model_->parameters()),
        runner_(device_, model_->spec.fast_path, [this](const Tensors& inputs) {
          const torch::NoGradGuard no_gradient;
          const ExecutionScope scope(execution_);
          const ops::FoldCache::Scope cache(folded_);
          return model_->predict(inputs.at("images"));
        }) {
    model_->to(device_);
  }

  [[nodiscard]] const Spec& spec() const override { return model_->spec; }
  [[nodiscard]] const Classes& classes() const override { return model_->classes; }
  [[nodiscard]] int batch_size() const override { return batch_size_; }
  [[nodiscard]] Allocator allocator() const override { return host_allocator(device_); }

  std::future<Arrays> predict(const Array& images) override {
    return runner_.run({{"images", images}});
  }

 private:
  std::shared_ptr<Model> model_;
  int batch_size_;
  at::Device device_;
  Execution execution_;
  ops::FoldCache folded_;
  StepRunner runner_;
};

}  // namespace

std::unique_ptr<Predictor> make_predictor(const Checkpoint& checkpoint, int batch_size) {
  return std::make_unique<ModelPredictor>(load_model(checkpoint), batch_size);
}

std::unique_ptr<Predictor> make_predictor(const Model& model, int batch_size) {
  return make_predictor(to_checkpoint(model), batch_size);
}

}  // namespace maskwright
