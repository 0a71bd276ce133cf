#include <torch/autograd.h>

#include <algorithm>

#include <maskwright/core/ops/differentiable.h>

namespace maskwright::ops {
namespace {

using torch::autograd::AutogradContext;

struct Recipe : torch::CustomClassHolder {
  Backward backward;
  Gates gates;
  std::vector<size_t> tracked;  // The inputs that autograd was given.
};

c10::intrusive_ptr<Recipe> recipe_in(AutogradContext& context) {
  return c10::static_intrusive_pointer_cast<Recipe>(context.saved_data["recipe"].toCapsule());
}

struct MaskwrightOp : torch::autograd::Function<MaskwrightOp> {
  static TensorVector forward(AutogradContext* context, at::TensorList /*inputs*/,
                              const std::function<TensorVector(AutogradContext*)>& body) {
    return body(context);
  }

  static TensorVector backward(AutogradContext* context, const TensorVector& gradients) {
    const auto recipe = recipe_in(*context);
    const TensorVector all = recipe->backward(context->get_saved_variables(), gradients);
    TensorVector results;
    for (const size_t input : recipe->tracked) results.push_back(all.at(input));
    results.emplace_back();  // For `body`.
    return results;
  }
};

}  // namespace

bool needs_gradient(const Tensor& tensor) {
  return at::GradMode::is_enabled() && tensor.defined() && tensor.requires_grad();
}

Tensor parameter_behind(const Tensor& weight) {
  if (!weight.is_view() || weight.dim() != 4) return weight;
  const Tensor base(weight._base());
  const bool same = base.sizes() == weight.sizes().slice(0, 2) && base.numel() == weight.numel() &&
                    base.is_contiguous() && weight.is_contiguous();
  return same ? base : weight;
}

Tensor in_place_gradient(const Tensor& parameter) {
  if (!execution().accumulate_in_place || !needs_gradient(parameter)) return {};
  const Tensor leaf = parameter_behind(parameter);
  return leaf.is_leaf() && leaf.grad().defined() ? leaf.grad().view(parameter.sizes()) : Tensor();
}

std::shared_ptr<Gate> make_gate(bool rectified, const Tensor& bits) {
  return execution().accumulate_in_place ? std::make_shared<Gate>(Gate{rectified, bits}) : nullptr;
}

std::shared_ptr<Gate> gate_of(const Tensor& x) {
  auto* node = dynamic_cast<torch::autograd::CppNode<MaskwrightOp>*>(x.grad_fn().get());
  const auto output = static_cast<size_t>(x.output_nr());
  return node != nullptr && output < Gates().size() ? recipe_in(node->ctx_)->gates.at(output)
                                                    : nullptr;
}

TensorVector differentiable(const TensorVector& inputs, const Forward& forward, Backward backward,
                            Gates gates) {
  TensorVector saved;
  if (std::none_of(inputs.begin(), inputs.end(), needs_gradient)) return forward(saved);

  const auto recipe = c10::make_intrusive<Recipe>();
  recipe->backward = std::move(backward);
  recipe->gates = std::move(gates);
  TensorVector tracked;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!needs_gradient(inputs[i])) continue;
    recipe->tracked.push_back(i);
    tracked.push_back(inputs[i]);
  }
  const std::function<TensorVector(AutogradContext*)> body = [&](AutogradContext* context) {
    TensorVector outputs = forward(saved);
    context->save_for_backward(saved);
    context->saved_data["recipe"] = c10::IValue::make_capsule(recipe);
    return outputs;
  };
  return MaskwrightOp::apply(at::TensorList(tracked), body);
}

}  // namespace maskwright::ops
