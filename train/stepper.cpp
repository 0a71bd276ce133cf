#include <ATen/ATen.h>

#include <maskwright/core/log.h>
#include <maskwright/core/ops/device.h>
#include <maskwright/models/task_model.h>
#include <maskwright/train/precision.h>
#include <maskwright/train/stepper.h>

namespace maskwright {
namespace {

// Timing cuDNN's kernels takes about 4 s for each batch shape and gains about 2%.
constexpr int64_t kStepsWorthTuning = 20000;

Execution training_execution(const Model& model, Group* group) {
  Execution execution = execution_for(model.spec, model.device());
  execution.accumulate_in_place = true;
  execution.fp8 = model.spec.precision == Precision::kFp8;
  check_precision(model.spec, model.device());
  if (group != nullptr) {
    execution.sync_bn = model.spec.train.sync_bn;
    execution.all_reduce = [group](const Tensor& tensor) { group->sum(tensor); };
  }
  return execution;
}

int depth_in_backbone(const Model& model, const std::string& name) {
  constexpr std::string_view kStart = "backbone.";
  return name.starts_with(kStart) ? model.backbone->depth_of(name.substr(kStart.size())) : 0;
}

Tensor stacked(const Tensors& losses) {
  std::vector<Tensor> values;
  for (const auto& [name, loss] : losses) values.push_back(loss.reshape({}));
  return at::stack(values);
}

}  // namespace

Stepper::Stepper(Model& model, Model* teacher, Group* group,
                 const std::function<void(TrainStep&)>& change_losses)
    : model_(model),
      group_(group != nullptr && group->ranks().grouped ? group : nullptr),
      execution_(training_execution(model, group_)),
      objective_(make_objective(model, teacher, change_losses)),
      optimizer_(model, model.spec.train, execution_.dtype == at::kHalf,
                 std::bind_front(depth_in_backbone, std::cref(model))),
      weights_(model.parameters()),
      runner_(model.device(), model.spec.fast_path && model.device().is_cuda(),
              [this](const Tensors& batch) { return work(batch); }) {
  model.train();
  if (model.device().is_cpu()) heap_.emplace();
  if (model.spec.train.steps >= kStepsWorthTuning) at::globalContext().setBenchmarkCuDNN(true);
  if (group_ != nullptr) reducer_.emplace(optimizer_, *group_);
}

Tensors Stepper::losses_of(Tensors batch) {
  weights_.refresh();
  const ops::WeightCache::Scope cache(weights_);
  batch[kLossGradient] = optimizer_.loss_scale() / model_.spec.train.accumulate;
  return objective_(batch);
}

Tensors Stepper::work(const Tensors& batch) {
  const ExecutionScope scope(execution_);
  const at::AutoGradMode with_gradients(true);
  const Tensors named = losses_of(batch);
  if (loss_names_.empty()) {
    for (const auto& [name, loss] : named) loss_names_.push_back(name);
  }
  if (!std::ranges::equal(named, loss_names_, {}, &Tensors::value_type::first))
    refuse("every step must have the same losses, which were {}", fmt::join(loss_names_, ", "));

  const int batches = model_.spec.train.accumulate;
  Tensor losses = batches > 1 ? stacked(named) / batches : stacked(named);
  const Tensor scaled = (losses.sum() * optimizer_.loss_scale()).reshape({});
  if (reducer_ && updating_) {
    reducer_->backward(scaled);
  } else {
    scaled.backward();
  }
  losses = losses.detach();

  if (batches > 1) {
    // The first call of all is never captured, so this memory does not belong to a graph.
    if (!accumulated_losses_.defined()) accumulated_losses_ = at::zeros_like(losses);
    if (!updating_) {
      accumulated_losses_.add_(losses);
      return {{"values", losses}};
    }
    losses = losses + accumulated_losses_;
    accumulated_losses_.zero_();
  }
  // So all ranks report one loss, and skip the same steps.
  if (group_ != nullptr) group_->sum(losses);
  return {{"values", at::cat({losses, optimizer_.step(losses.sum())})}};
}

std::future<StepResult> Stepper::step(const Arrays& batch, double learning_rate) {
  optimizer_.set_learning_rate(learning_rate);
  updating_ = true;
  std::future<Arrays> outputs = runner_.run(batch, 0);
  return std::async(std::launch::deferred,
                    [names = loss_names_, outputs = std::move(outputs)]() mutable {
                      const Array array = outputs.get().at("values");
                      const std::span<const float> values = array.as<const float>();
                      StepResult result{.gradient_norm = values[names.size()],
                                        .skipped = values[names.size() + 1] != 0};
                      for (size_t i = 0; i < names.size(); ++i) {
                        result.losses[names[i]] = values[i];
                        result.loss += values[i];
                      }
                      return result;
                    });
}

void Stepper::accumulate(const Arrays& batch) {
  updating_ = false;
  runner_.run(batch, 1);
}

void Stepper::rehearse(const Arrays& batch) {
  const std::vector<Tensor> buffers = model_.buffers();
  std::vector<Tensor> kept;
  for (const Tensor& buffer : buffers) kept.push_back(buffer.clone());
  {
    Execution alone = execution_;
    alone.sync_bn = false;
    alone.all_reduce = nullptr;
    const ExecutionScope scope(alone);
    const at::AutoGradMode with_gradients(true);
    Tensors inputs = to_tensors(batch);
    for (auto& [name, input] : inputs) input = input.to(model_.device());
    stacked(losses_of(inputs)).sum().backward();
  }
  optimizer_.gradients().zero_();
  for (size_t i = 0; i < buffers.size(); ++i) buffers[i].copy_(kept[i]);
}

}  // namespace maskwright
