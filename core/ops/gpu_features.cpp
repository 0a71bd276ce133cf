#ifdef MASKWRIGHT_CUDA
#include <ATen/cuda/CUDAContextLight.h>
#include <c10/core/DeviceGuard.h>
#endif

#include <algorithm>
#include <array>
#include <bitset>
#include <sstream>

#include <maskwright/core/log.h>
#include <maskwright/core/ops/gpu_features.h>
#include <maskwright/core/ops/kernels/conditional.h>
#include <maskwright/core/ops/kernels/stem.h>

namespace maskwright {
namespace {

constexpr std::array<std::string_view, 5> kNames{"bf16", "fusion", "conditionals", "hopper",
                                                 "ampere"};

std::bitset<kNames.size()> switched_off() {
  const char* list = std::getenv("MASKWRIGHT_WITHOUT");
  std::istringstream words(list != nullptr ? list : "");
  std::bitset<kNames.size()> off;
  for (std::string word; std::getline(words, word, ',');) {
    const auto* name = std::ranges::find(kNames, word);
    if (name == kNames.end())
      refuse("MASKWRIGHT_WITHOUT: got '{}', want some of {}", word, fmt::join(kNames, ","));
    off.set(name - kNames.begin());
  }
  return off;
}

}  // namespace

bool gpu_has(c10::Device device, GpuFeature feature) {
  static const auto off = switched_off();
  if (!device.is_cuda() || off[static_cast<size_t>(feature)]) return false;
#ifdef MASKWRIGHT_CUDA
  const int generation = at::cuda::getDeviceProperties(device.index())->major;
  if (feature == GpuFeature::kBf16) return generation >= 8;
  if (feature == GpuFeature::kHopper) return generation == 9;
  if (feature == GpuFeature::kConditionals) return kernels::has_conditional_nodes();
  if (feature == GpuFeature::kAmpere) {
    const c10::DeviceGuard guard(device);
    return generation >= 8 && kernels::has_ampere_code();
  }
#endif
  return true;
}

}  // namespace maskwright
