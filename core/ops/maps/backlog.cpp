#include <torch/csrc/autograd/engine.h>

#include <algorithm>

#include <maskwright/core/ops/maps/backlog.h>

namespace maskwright::ops {
namespace {

constexpr size_t kLayersBehind = 3;  // Each holds on to two maps.

}  // namespace

kernels::UnfoldGradient unfolding(const Tensor& gradient, const NormTensors& norm,
                                  const Tensor& sum) {
  const int64_t items = gradient.numel() / kernels::kLanes;
  return {items,
          element_of(gradient),
          static_cast<int>(items / gradient.size(0)),
          pointer(gradient),
          stored(norm),
          pointer<float>(sum)};
}

// The passes of several trainers can take turns on one of autograd's threads.
Backlog& Backlog::current(at::Device device) {
  thread_local std::map<int, std::weak_ptr<Backlog>> by_pass;
  std::erase_if(by_pass, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Backlog>& known = by_pass[torch::autograd::get_current_graph_task_id()];
  std::shared_ptr<Backlog> backlog = known.lock();
  if (!backlog) {
    known = backlog = std::make_shared<Backlog>(device);
    torch::autograd::Engine::get_default_engine().queue_callback([backlog] { backlog->finish(); });
  }
  return *backlog;
}

void Backlog::add(const std::function<Tensor()>& make, std::vector<Tensor> read,
                  const NormTensors& norm, const Tensor& sum) {
  if (device_.is_cpu()) return launch(device_, unfolding(make(), norm, sum));
  queue_.add([&] { entries_.push_back({make(), sum, norm}); }, std::move(read));
  queue_.wait(kLayersBehind);
}

void Backlog::finish() {
  catch_up();
  std::vector<kernels::UnfoldGradient> jobs;
  for (const Entry& entry : entries_) {
    const kernels::UnfoldGradient job = unfolding(entry.gradient, entry.norm, entry.sum);
    const auto clashes = [&](const auto& other) {
      return other.gradient == job.gradient || other.element != job.element;
    };
    if (std::ranges::any_of(jobs, clashes)) launch_all(device_, std::exchange(jobs, {}));
    jobs.push_back(job);
  }
  launch_all(device_, jobs);
  entries_.clear();
}

}  // namespace maskwright::ops
