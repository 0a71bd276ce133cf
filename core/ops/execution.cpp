#include <maskwright/core/ops/execution.h>

namespace maskwright {
namespace {

const Execution kDefault;
thread_local const Execution* innermost = &kDefault;

}  // namespace

const Execution& execution() { return *innermost; }

ExecutionScope::ExecutionScope(Execution execution)
    : current_(std::move(execution)), outer_(innermost) {
  innermost = &current_;
}

ExecutionScope::~ExecutionScope() { innermost = outer_; }

Tensor global_count(const Tensor& count) {
  if (!execution().all_reduce) return count.detach().to(at::kFloat);
  Tensor total = count.detach().to(at::kFloat, /*non_blocking=*/false, /*copy=*/true);
  execution().all_reduce(total);
  return total;
}

}  // namespace maskwright
