#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/utils/lambda_post_hook.h>

#include <maskwright/train/reducer.h>

namespace maskwright {

using torch::autograd::variable_list;

Reducer::Reducer(const Optimizer& optimizer, Group& group, int64_t bucket_bytes) : group_(group) {
  const Tensor& gradients = optimizer.gradients();
  const std::vector<Optimizer::Slot>& slots = optimizer.slots();
  int64_t end = gradients.numel();
  std::vector<Tensor> parameters;
  for (size_t i = slots.size(); i-- > 0;) {
    parameters.push_back(slots[i].parameter);
    const int64_t start = slots[i].offset;
    if (i > 0 && (end - start) * gradients.element_size() < bucket_bytes) continue;
    buckets_.push_back({gradients.slice(0, start, end), std::exchange(parameters, {})});
    end = start;
  }
}

size_t Reducer::backward(const Tensor& loss) {
  std::vector<int> missing(buckets_.size());
  std::vector<std::function<void()>> waits;
  // Buckets start in their order, whichever is ready first, as all ranks must agree on it.
  const auto start_ready_buckets = [&] {
    while (waits.size() < buckets_.size() && missing[waits.size()] == 0) {
      waits.push_back(group_.start_sum(buckets_[waits.size()].gradients));
    }
  };

  // A parameter's accumulator runs after all its uses, even if those added to grad() in place and
  // passed nothing on. It is hooked anew for each pass: one kept alive would stay tied to the
  // stream it was made on, which breaks a capture on another.
  std::vector<std::pair<std::shared_ptr<torch::autograd::Node>, uintptr_t>> hooks;
  const auto unhook = c10::make_scope_exit([&] {
    for (const auto& [accumulator, key] : hooks) accumulator->del_post_hook(key);
  });
  for (size_t i = 0; i < buckets_.size(); ++i) {
    for (const Tensor& parameter : buckets_[i].parameters) {
      const auto accumulator = torch::autograd::impl::try_get_grad_accumulator(parameter);
      if (!accumulator) continue;  // The forward pass did not use it.
      ++missing[i];
      auto hook = std::make_unique<torch::autograd::utils::LambdaPostHook>(
          [&, i](const variable_list& outputs, const variable_list&) {
            if (--missing[i] == 0) start_ready_buckets();
            return outputs;
          });
      hooks.emplace_back(accumulator, accumulator->add_post_hook(std::move(hook)));
    }
  }

  loss.backward();
  const size_t overlapped = waits.size();
  std::ranges::fill(missing, 0);
  start_ready_buckets();
  for (const auto& wait : waits) wait();
  return overlapped;
}

}  // namespace maskwright
