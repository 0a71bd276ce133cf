#include <maskwright/core/ops/device.h>
#include <maskwright/train/machine.h>

namespace maskwright {

Machine machine_for(const Spec& spec) {
  return {.gpu = spec.device == "auto" ? open_device(spec.device).is_cuda() : spec.device != "cpu"};
}

}  // namespace maskwright
