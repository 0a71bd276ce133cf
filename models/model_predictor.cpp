#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <torch/utils.h>

#include <maskwright/core/log.h>
#include <maskwright/core/ops/device.h>
#include <maskwright/core/ops/graph/step_runner.h>
#include <maskwright/core/ops/maps/cast_weights.h>
#include <maskwright/core/stored_thresholds.h>
#include <maskwright/models/model.h>
#include <maskwright/models/model_predictor.h>
#include <maskwright/models/shared_predictor.h>

namespace maskwright {
namespace {

/// The GPU that a model trained on need not be here, unless the user asks for it now.
at::Device device_for(const Spec& spec) {
  try {
    return open_device(spec.device);
  } catch (const InputError&) {
    if (spec.named_keys.contains("device") || !spec.device.starts_with("cuda")) throw;
  }
  const at::Device device = open_device("auto");
  log_info("the model names the device {}, which is not here; it runs on the {}", spec.device,
           describe(device));
  return device;
}

class ModelPredictor : public Predictor {
 public:
  ModelPredictor(std::shared_ptr<Model> model, int batch_size, std::vector<double> thresholds)
      : model_(std::move(model)),
        thresholds_(std::move(thresholds)),
        batch_size_(batch_size),
        device_(device_for(model_->spec)),
        stream_(c10::impl::VirtualGuardImpl(device_.type()).getStream(device_)),
        execution_(execution_for(model_->spec, device_)),
        weights_(model_->parameters()),
        runner_(device_, model_->spec.fast_path, [this](const Tensors& inputs) {
          const torch::NoGradGuard no_gradient;
          const ExecutionScope scope(execution_);
          const ops::WeightCache::Scope cache(weights_);
          return model_->predict(inputs.at("images"));
        }) {
    model_->to(device_);
  }

  [[nodiscard]] const Spec& spec() const override { return model_->spec; }
  [[nodiscard]] const Classes& classes() const override { return model_->classes; }
  [[nodiscard]] int batch_size() const override { return batch_size_; }
  [[nodiscard]] std::string device() const override { return device_.str(); }
  [[nodiscard]] Allocator allocator() const override { return host_allocator(device_); }
  [[nodiscard]] std::vector<double> thresholds() const override { return thresholds_; }

  std::future<Arrays> predict(const Array& images) override {
    // Another thread would be on the default stream, where there can be no graph.
    const c10::StreamGuard guard(stream_);
    return runner_.run({{"images", images}});
  }

 private:
  std::shared_ptr<Model> model_;
  std::vector<double> thresholds_;
  int batch_size_;
  at::Device device_;
  c10::Stream stream_;
  Execution execution_;
  ops::WeightCache weights_;
  StepRunner runner_;
};

}  // namespace

std::unique_ptr<Predictor> make_predictor(const Checkpoint& checkpoint, int batch_size) {
  return std::make_unique<ModelPredictor>(load_model(checkpoint), batch_size,
                                          stored_thresholds(checkpoint));
}

std::unique_ptr<Predictor> share_as_predictor(std::shared_ptr<Model> model, int batch_size) {
  return std::make_unique<ModelPredictor>(std::move(model), batch_size, std::vector<double>());
}

std::unique_ptr<Predictor> make_predictor(const Model& model, int batch_size) {
  return make_predictor(to_checkpoint(model), batch_size);
}

}  // namespace maskwright
