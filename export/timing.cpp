#include <algorithm>
#include <chrono>
#include <cstring>

#include <maskwright/export/onnx/samples.h>
#include <maskwright/export/timing.h>

namespace maskwright {
namespace {

using Clock = std::chrono::steady_clock;
constexpr size_t kLeastRuns = 3;
constexpr int kGpuWarmRuns = 5;  // Kernels are chosen and graphs captured in the first few.

double since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

Array batch_for(const Predictor& predictor) {
  const auto samples = exporting::Samples::at_hand(predictor.spec(), {}, predictor.batch_size());
  Array batch;
  for (size_t n = 0; std::cmp_less(n, predictor.batch_size()); ++n) {
    const Array image = samples[n % samples.size()];
    std::vector<int64_t> shape = image.shape;
    shape[0] = predictor.batch_size();
    if (n == 0) batch = Array::empty(image.dtype, shape, predictor.allocator());
    std::memcpy(&batch.as<char>()[n * image.bytes()], image.memory.get(), image.bytes());
  }
  return batch;
}

}  // namespace

Timing time_model(Predictor& predictor, double seconds) {
  const Array batch = batch_for(predictor);
  const bool gpu = predictor.device() != "cpu";
  for (int run = 0; run < (gpu ? kGpuWarmRuns : 1); ++run) predictor.predict(batch).get();

  std::vector<double> times;
  for (const auto start = Clock::now();
       times.size() < kLeastRuns || since(start) < seconds / (gpu ? 2 : 1);) {
    const auto before = Clock::now();
    predictor.predict(batch).get();
    times.push_back(since(before));
  }
  std::ranges::sort(times);
  Timing timing{.latency = times[times.size() / 2], .slow = times[times.size() * 19 / 20]};
  timing.rate = predictor.batch_size() / timing.latency;
  if (!gpu) return timing;

  const auto start = Clock::now();
  std::future<Arrays> running = predictor.predict(batch);
  for (size_t run = 1; run < times.size(); ++run)
    std::exchange(running, predictor.predict(batch)).get();
  running.get();
  timing.rate = static_cast<double>(times.size()) * predictor.batch_size() / since(start);
  return timing;
}

}  // namespace maskwright
