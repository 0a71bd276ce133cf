#include <maskwright/core/ops/graph/step_runner.h>
#include <maskwright/core/ops/maps/resample.h>
#include <maskwright/tests/support/tensors.h>

using namespace maskwright;
using namespace maskwright::testing;

namespace {

/// Returns how often the host did the work, of four calls.
int check_normalize(at::Device device, at::ScalarType type, int64_t channels) {
  std::vector<float> mean;
  std::vector<float> deviation;
  for (int64_t c = 0; c < channels; ++c) {
    mean.push_back(100 + 3 * c);
    deviation.push_back(50 + c);
  }
  int calls = 0;
  StepRunner runner(device, device.is_cuda(), [&](const Tensors& inputs) {
    ++calls;
    const Tensor map = ops::normalize(inputs.at("images"), mean, deviation);
    CHECK(map.is_contiguous(at::MemoryFormat::ChannelsLast));
    return Tensors{{"map", map.to(at::kFloat).contiguous()}};
  });
  for (int call = 0; call < 4; ++call) {
    const Tensor images = (at::rand({2, 6, 10, channels}) * 255).to(type);
    const Tensor wanted = (images - at::tensor(mean)) / at::tensor(deviation);
    const Arrays outputs = runner.run({{"images", to_array(images)}}).get();
    CHECK(distance(to_tensor(outputs.at("map")), wanted.permute({0, 3, 1, 2})) < 1e-6);
  }
  return calls;
}

}  // namespace

TEST_CASE("bytes and floats of any channels are normalized", "[normalize]") {
  check_normalize(at::kCPU, GENERATE(at::kByte, at::kFloat), GENERATE(1, 2, 3, 5, 16));
}

TEST_CASE("a graph holds the normalizing of floats and of many channels", "[normalize][gpu]") {
  const auto gpu = find_gpu();
  if (!gpu) return;
  for (const at::ScalarType type : {at::kByte, at::kFloat}) {
    for (const int64_t channels : {1, 2, 4, 5, 16})
      CHECK(check_normalize(*gpu, type, channels) == 2);
  }
}
