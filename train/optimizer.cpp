#include <torch/utils.h>

#include <cmath>

#include <maskwright/core/log.h>
#include <maskwright/core/ops/kernels/optimizer.h>
#include <maskwright/core/ops/launch.h>
#include <maskwright/train/optimizer.h>

namespace maskwright {
namespace {

using kernels::kLanes;
using kernels::StepScalars;
using ops::pointer;
using Slots = std::vector<Optimizer::Slot>;

constexpr int64_t kAlignment = kernels::SumSquares::kChannels;
constexpr double kFirstLossScale = 1024;

Tensor scalar(const Tensor& scalars, size_t offset) {
  return scalars[static_cast<int64_t>(offset / sizeof(float))];
}

/// Gives each tensor a place, and returns the length of the whole.
int64_t lay_out(Slots& slots) {
  int64_t length = 0;
  for (Optimizer::Slot& slot : slots) {
    slot.offset = length;
    length += (slot.parameter.numel() + kAlignment - 1) / kAlignment * kAlignment;
  }
  return length;
}

Tensor view(const Tensor& flat, const Optimizer::Slot& slot) {
  return flat.as_strided(slot.parameter.sizes(), slot.parameter.strides(), slot.offset);
}

/// Moves the tensors into one new buffer.
Tensor gather(Slots& slots, const at::TensorOptions& options) {
  Tensor flat = at::zeros({lay_out(slots)}, options);
  for (const Optimizer::Slot& slot : slots) {
    slot.parameter.set_data(ops::packed(slot.parameter.detach()));
    slot.parameter.set_data(view(flat, slot).copy_(slot.parameter));
  }
  return flat;
}

kernels::Role role_of(const Optimizer::Slot& slot, const TrainSpec& spec) {
  if (slot.name.ends_with("bias")) return kernels::kBias;
  return slot.parameter.dim() > 1 || spec.decay_norm_scale ? kernels::kRegularized
                                                           : kernels::kUnregularized;
}

}  // namespace

Optimizer::Optimizer(torch::nn::Module& module, const TrainSpec& spec, bool scale_loss,
                     const std::function<int(const std::string&)>& depth_of)
    : spec_(spec), scale_loss_(scale_loss) {
  const torch::NoGradGuard no_gradient;
  for (const auto& item : module.named_parameters()) {
    if (item.value().requires_grad()) slots_.push_back({item.key(), item.value()});
  }
  for (const auto& item : module.named_buffers()) {
    if (item.value().scalar_type() == at::kFloat)
      statistics_slots_.push_back({item.key(), item.value()});
  }
  if (slots_.empty()) refuse("every parameter is frozen, so there is nothing to train");

  const auto options = at::dtype(at::kFloat).device(slots_[0].parameter.device());
  weights_ = gather(slots_, options);
  statistics_ = gather(statistics_slots_, options);
  good_statistics_ = statistics_.clone();
  gradients_ = at::zeros_like(weights_);
  first_moment_ = at::zeros_like(weights_);
  if (spec.optimizer.value_or(OptimizerKind::kSgd) != OptimizerKind::kSgd)
    second_moment_ = at::zeros_like(weights_);
  if (spec.ema.value_or(0) > 0) {
    average_ = weights_.clone();
    average_statistics_ = statistics_.clone();
  }
  roles_ = at::zeros({weights_.numel() / kLanes}, at::kByte);
  for (const Slot& slot : slots_) {
    slot.parameter.mutable_grad() = view(gradients_, slot);
    roles_.slice(0, slot.offset / kLanes)
        .slice(0, 0, (slot.parameter.numel() + kLanes - 1) / kLanes)
        .fill_(int{role_of(slot, spec)});
  }
  roles_ = roles_.to(options.device());
  if (depth_of && spec.layer_decay.value_or(1) != 1) {
    rates_ = at::ones({weights_.numel() / kAlignment});
    for (const Slot& slot : slots_)
      rates_.slice(0, slot.offset / kAlignment)
          .fill_(std::pow(*spec.layer_decay, depth_of(slot.name)));
    rates_ = rates_.to(options.device());
  }
  scalars_ = at::zeros({sizeof(StepScalars) / sizeof(float)}, options);
  loss_scale().fill_(scale_loss ? kFirstLossScale : 1);
  set_learning_rate(spec.learning_rate.value_or(0));
}

void Optimizer::set_learning_rate(double rate) {
  scalar(scalars_, offsetof(StepScalars, learning_rate)).fill_(rate);
}

Tensor Optimizer::loss_scale() const { return scalar(scalars_, offsetof(StepScalars, loss_scale)); }

Tensor Optimizer::step(const Tensor& loss) {
  const at::Device device = weights_.device();
  auto* scalars = pointer<StepScalars>(scalars_);
  const Tensor squares = at::zeros({kAlignment}, weights_.options());
  const Tensor total = loss.detach().to(at::kFloat);
  const auto beta1 = static_cast<float>(spec_.momentum);
  const auto beta2 = static_cast<float>(spec_.beta2);
  const auto decay = static_cast<float>(spec_.weight_decay.value_or(0));
  const bool decoupled = spec_.optimizer == OptimizerKind::kAdamW;

  ops::launch(device, kernels::SumSquares{gradients_.numel() / kAlignment, kAlignment,
                                          pointer<float>(gradients_), pointer<float>(squares)});
  ops::launch(device,
              kernels::PlanStep{1, pointer<float>(squares), pointer<float>(total),
                                static_cast<float>(spec_.clip_norm), beta1, beta2,
                                static_cast<float>(spec_.ema.value_or(0)), scale_loss_, scalars});
  ops::launch(device,
              kernels::UpdateWeights{
                  weights_.numel() / kLanes, scalars, pointer<uint8_t>(roles_), beta1, beta2,
                  static_cast<float>(spec_.epsilon), static_cast<float>(spec_.l1),
                  static_cast<float>(spec_.bias_gradient_scale), decoupled ? 0 : decay,
                  decoupled ? decay : 0, pointer<float>(weights_), pointer<float>(gradients_),
                  pointer<float>(first_moment_), pointer<float>(second_moment_),
                  pointer<float>(average_), pointer<float>(rates_)});
  ops::launch(device, kernels::GuardStatistics{
                          statistics_.numel(), scalars, pointer<float>(statistics_),
                          pointer<float>(good_statistics_), pointer<float>(average_statistics_)});
  static_assert(offsetof(StepScalars, skipped) == offsetof(StepScalars, norm) + sizeof(float));
  return scalars_.narrow(0, offsetof(StepScalars, norm) / sizeof(float), 2).clone();
}

void Optimizer::abandon_step() {
  gradients_.zero_();
  statistics_.copy_(good_statistics_);
}

Tensors Optimizer::average() const {
  Tensors tensors;
  if (!average_.defined()) return tensors;
  for (const Slot& slot : slots_) tensors[slot.name] = view(average_, slot);
  for (const Slot& slot : statistics_slots_) tensors[slot.name] = view(average_statistics_, slot);
  return tensors;
}

// By name, so that a saved state does not depend on how the buffers are laid out.
Tensors Optimizer::state() const {
  Tensors tensors{{"loss_scale", loss_scale()},
                  {"steps", scalar(scalars_, offsetof(StepScalars, steps))},
                  {"good_steps", scalar(scalars_, offsetof(StepScalars, good_steps))}};
  for (const Slot& slot : slots_) {
    tensors["first_moment." + slot.name] = view(first_moment_, slot);
    if (second_moment_.defined())
      tensors["second_moment." + slot.name] = view(second_moment_, slot);
  }
  for (const auto& [name, tensor] : average()) tensors["average." + name] = tensor;
  return tensors;
}

void Optimizer::load_state(const Tensors& state) {
  for (const auto& [name, tensor] : this->state()) {
    const auto found = state.find(name);
    if (found == state.end() || found->second.sizes() != tensor.sizes()) {
      refuse(
          "the checkpoint lacks the optimizer's {}, so its run cannot go on; start a new run with "
          "it as model.pretrained",
          name);
    }
    tensor.copy_(found->second);
  }
  if (!scale_loss_) loss_scale().fill_(1);
  good_statistics_.copy_(statistics_);
}

}  // namespace maskwright
