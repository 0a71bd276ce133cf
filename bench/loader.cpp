// bench-loader SPEC [key=value ...]: times reading the training set and the loader alone.
#include <sys/resource.h>

#include <chrono>

#include <maskwright/data/loader.h>
#include <maskwright/data/parallel.h>

namespace {

using namespace maskwright;
using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double images_per_second(const Spec& spec, const Dataset& dataset, LoaderOptions options) {
  constexpr double kSeconds = 3;
  options.batch_size = spec.train.batch_size.value_or(8);
  Loader loader(spec, dataset, options);
  for (const auto start = Clock::now(); seconds_since(start) < 1;) (void)loader.next();
  const auto start = Clock::now();
  size_t images = 0;
  while (seconds_since(start) < kSeconds) images += loader.next().images.size();
  return static_cast<double>(images) / seconds_since(start);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc < 2) refuse("usage: bench-loader SPEC [key=value ...]");
    const Spec spec = load_spec(argv[1], {argv + 2, argv + argc});
    if (!spec.data.image_size) refuse("{}: set data.image_size", argv[1]);
    const auto start = Clock::now();
    const Dataset dataset = load_dataset(spec, spec.data.train);
    const double load_seconds = seconds_since(start);
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    fmt::print(
        R"({{"cores": {}, "images": {}, "objects": {}, "load_seconds": {:.3f}, "load_peak_mb": {}, )"
        R"("images_per_second_from_files": {:.0f}, "images_per_second_cached": {:.0f}}})"
        "\n",
        available_cores(), dataset.images.size(), dataset.objects.size(), load_seconds,
        usage.ru_maxrss / 1024, images_per_second(spec, dataset, {.cache_bytes = 0}),
        images_per_second(spec, dataset, {}));
    return 0;
  } catch (const InputError& error) {
    log_line(LogLevel::kError, error.what());
    return 2;
  }
}
