#include <maskwright/core/ops/kernels/instances.h>
#include <maskwright/core/ops/kernels/skeletons_cuda.cuh>

namespace maskwright::kernels {

#define MASKWRIGHT_INSTANTIATE(Kernel) template void run_cuda(const Kernel&, Stream);
MASKWRIGHT_KERNELS(MASKWRIGHT_INSTANTIATE)

}  // namespace maskwright::kernels
