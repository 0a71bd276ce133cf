#include <maskwright/core/ops/kernels/instances.h>
#include <maskwright/core/ops/kernels/skeletons_cpu.h>

namespace maskwright::kernels {

#define MASKWRIGHT_INSTANTIATE(Kernel) template void run_cpu(const Kernel&);
MASKWRIGHT_KERNELS(MASKWRIGHT_INSTANTIATE)

}  // namespace maskwright::kernels
