// Times the real loader, trainer and predictor on a spec, and prints one JSON line.
//
//   bench-speed train|infer SPEC [key=value ...]
//
// With PROFILE=FILE in the environment it also writes every kernel of one step to that file.

#include <torch/csrc/autograd/profiler_kineto.h>

#include <chrono>
#include <set>

#include <maskwright/core/io/files.h>
#include <maskwright/core/log.h>
#include <maskwright/core/ops/device.h>
#include <maskwright/data/loader.h>
#include <maskwright/models/model_predictor.h>
#include <maskwright/train/run/defaults.h>
#include <maskwright/train/run/schedule.h>
#include <maskwright/train/stepper.h>

using namespace maskwright;

namespace {

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// One line for each kernel: start and duration in microseconds, stream, name.
void profile(const std::function<void()>& step) {
  const char* file = std::getenv("PROFILE");
  if (file == nullptr) return;
  namespace profiler = torch::autograd::profiler;
  const profiler::ProfilerConfig config(profiler::ProfilerState::KINETO);
  const std::set activities{profiler::ActivityType::CPU, profiler::ActivityType::CUDA};
  profiler::prepareProfiler(config, activities);
  step();
  profiler::enableProfiler(config, activities);
  step();
  const auto result = profiler::disableProfiler();
  std::string text;
  for (const auto& event : result->events()) {
    if (event.deviceType() != at::kCUDA) continue;
    text += fmt::format("{:.1f}\t{:.1f}\t{}\t{}\n",
                        static_cast<double>(event.startNs() - result->trace_start_ns()) / 1e3,
                        static_cast<double>(event.durationNs()) / 1e3, event.deviceResourceId(),
                        event.name());
  }
  write_file(file, text);
}

// The rate is that of the second half of the steps, by the wall clock.
std::string time_training(Model& model, const Dataset& data, at::Device device, double started) {
  const TrainSpec& train = model.spec.train;
  model.to(device);
  Stepper stepper(model);
  Loader loader(
      model.spec, data,
      {.batch_size = *train.batch_size, .allocator = host_allocator(device), .cache_bytes = 0});
  const int64_t steps = *train.steps;
  const int64_t untimed = steps / 2;
  double first_step = 0;
  double half_way = 0;
  int64_t pixels = 0;
  std::future<StepResult> result;
  for (int64_t step = 0; step < steps; ++step) {
    const Batch batch = loader.next();
    if (step >= untimed)
      pixels += batch.arrays.at("images").shape[1] * batch.arrays.at("images").shape[2];
    result = stepper.step(batch.arrays, learning_rate_at(train, step));
    if (step == 0 || step == untimed - 1) {
      result.get();
      half_way = now();
      if (step == 0) first_step = half_way;
    }
  }
  const StepResult last = result.get();
  const auto timed = static_cast<double>(steps - untimed);
  const double rate = timed * *train.batch_size / (now() - half_way);
  const auto [height, width] = *model.spec.data.image_size;
  const Batch batch = loader.next();
  profile([&] { stepper.step(batch.arrays, 0).get(); });
  return fmt::format(
      R"("train_images_per_s": {:.1f}, "first_step_s": {:.1f}, "first_half_s": {:.1f}, "peak_gib": {:.2f}, "canvas_share": {:.2f}, "last_loss": {:.3f})",
      rate, first_step - started, half_way - first_step,
      static_cast<double>(peak_memory(device)) / (1 << 30),
      static_cast<double>(pixels) / timed / height / width, last.loss);
}

// From pixels in host memory to detections in host memory.
std::string time_inference(const Model& model, const Dataset& data) {
  constexpr int kBatches = 100;
  const int batch_size = *model.spec.train.batch_size;
  const auto predictor = make_predictor(model, batch_size);
  Loader loader(model.spec, data,
                {.batch_size = batch_size, .augment = false, .allocator = predictor->allocator()});
  std::vector<Array> batches(6);
  for (Array& images : batches) images = loader.next().arrays.at("images");
  std::vector<double> latencies;
  double detections = 0;
  for (int i = 0; i < kBatches / 2; ++i) {
    const double start = now();
    const Arrays outputs = predictor->predict(batches[i % batches.size()]).get();
    latencies.push_back(now() - start);
    if (outputs.contains("scores"))
      detections += to_tensor(outputs.at("scores")).gt(0).sum().item<double>();
  }
  std::ranges::sort(latencies);
  const double start = now();
  std::future<Arrays> last;
  for (int i = 0; i < kBatches; ++i) last = predictor->predict(batches[i % batches.size()]);
  last.get();
  const double rate = kBatches * batch_size / (now() - start);
  profile([&] { predictor->predict(batches[0]).get(); });
  return fmt::format(
      R"("infer_images_per_s": {:.1f}, "latency_ms": {:.2f}, "detections_per_image": {:.1f})", rate,
      1e3 * latencies[latencies.size() / 2],
      detections / static_cast<double>(latencies.size()) / batch_size);
}

}  // namespace

int main(int argc, char** argv) try {
  const double started = now();
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() < 2 || (words[0] != "train" && words[0] != "infer"))
    refuse("usage: bench-speed train|infer SPEC [key=value ...]");
  const std::vector<std::string> overrides(words.begin() + 2, words.end());
  Spec spec = load_spec(words[1], overrides);
  const at::Device device = open_device(spec.device);
  const Dataset data = load_dataset(spec, spec.data.train);
  spec = with_defaults(spec, data, {.gpu = device.is_cuda()});
  const auto model = build_model(spec, data.classes);
  load_pretrained(*model);
  const std::string figures = words[0] == "train" ? time_training(*model, data, device, started)
                                                  : time_inference(*model, data);
  fmt::print(R"({{"device": "{}", "batch": {}, {}}})"
             "\n",
             describe(device), *spec.train.batch_size, figures);
} catch (const std::exception& error) {
  log_line(LogLevel::kError, error.what());
  return 1;
}
