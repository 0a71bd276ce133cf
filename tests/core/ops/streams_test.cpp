#include <maskwright/core/ops/step_runner.h>
#include <maskwright/core/ops/streams.h>
#include <maskwright/tests/support/tensors.h>

using namespace maskwright;
using namespace maskwright::testing;

TEST_CASE("only the chosen case runs, at every replay of a graph") {
  const at::Device device = open_device("auto");
  if (!ops::can_choose(device)) return;
  StepRunner runner(device, device.is_cuda(), [&](const Tensors& inputs) {
    const Tensor counts = at::zeros({3}, device);
    ops::run_one_of(inputs.at("choice"), 3, [&](int index, bool rehearsal) {
      if (!rehearsal) counts[index].add_(at::ones({}, device));
    });
    return Tensors{{"counts", counts}};
  });
  for (const int choice : {2, 0, 1, 1, 2, 0}) {
    const Arrays outputs = runner.run({{"choice", to_array(at::tensor(choice))}}).get();
    CHECK(same(to_tensor(outputs.at("counts")), at::eye(3)[choice]));
  }
}
