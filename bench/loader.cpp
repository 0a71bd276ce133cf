// bench-loader SPEC [key=value ...]: times reading the training set, and the loader alone.
#include <nlohmann/json.hpp>
#include <sys/resource.h>

#include <chrono>
#include <ctime>

#include <maskwright/core/log.h>
#include <maskwright/core/threads.h>
#include <maskwright/data/loader.h>

namespace {

using namespace maskwright;

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

  /// Summed over all threads.
  [[nodiscard]] double cpu_seconds() const {
    return static_cast<double>(std::clock() - cpu_start_) / CLOCKS_PER_SEC;
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::clock_t cpu_start_ = std::clock();
};

nlohmann::ordered_json time_loader(const Spec& spec, const Dataset& dataset,
                                   LoaderOptions options) {
  constexpr double kSeconds = 3;
  options.batch_size = spec.train.batch_size.value_or(8);
  Loader loader(spec, dataset, options);
  for (const Stopwatch warm_up; warm_up.seconds() < 1;) (void)loader.next();
  const Stopwatch watch;
  double images = 0;
  while (watch.seconds() < kSeconds) images += static_cast<double>(loader.next().images.size());
  return {{"images_per_second", std::lround(images / watch.seconds())},
          {"images_per_cpu_second", std::lround(images / watch.cpu_seconds())}};
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc < 2) refuse("usage: bench-loader SPEC [key=value ...]");
    const Spec spec = load_spec(argv[1], {argv + 2, argv + argc});
    if (!spec.data.image_size) refuse("{}: set data.image_size", argv[1]);
    const Stopwatch watch;
    const Dataset dataset = load_dataset(spec, spec.data.train);
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    nlohmann::ordered_json report{{"cores", available_cores()},
                                  {"images", dataset.images.size()},
                                  {"objects", dataset.objects.size()},
                                  {"load_seconds", watch.seconds()},
                                  {"load_cpu_seconds", watch.cpu_seconds()},
                                  {"load_peak_mb", usage.ru_maxrss / 1024}};
    report["from_files"] = time_loader(spec, dataset, {.cache_bytes = 0});
    report["cached"] = time_loader(spec, dataset, {});
    fmt::print("{}\n", report.dump());
    return 0;
  } catch (const InputError& error) {
    log_line(LogLevel::kError, error.what());
    return 2;
  }
}
