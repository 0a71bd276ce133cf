#include <maskwright/core/ops/detection/packing.h>
#include <maskwright/core/ops/kernels/sampling.h>
#include <maskwright/core/ops/launch.h>

namespace maskwright::ops {

Tensor Packing::take(const Tensor& all, int index) const {
  return all.flatten(0, 1).index_select(0, slots.narrow(0, 0, rows_of(index))).unsqueeze(0);
}

Packing pack(const Tensor& valid, int parts) {
  const Tensor flags = packed(valid.flatten(), at::kBool);
  const int64_t count = flags.numel();
  const auto empty = [&](at::IntArrayRef sizes, at::ScalarType type) {
    return at::empty(sizes, flags.options().dtype(type));
  };
  Packing made{empty({count}, at::kLong), empty({count}, at::kLong), empty({}, at::kInt),
               empty({}, at::kInt), (count + parts - 1) / parts};
  launch(flags.device(),
         kernels::PackSlots{count, pointer<bool>(flags), static_cast<int>(made.rows_a_case),
                            pointer<int64_t>(made.slots), pointer<int64_t>(made.rows),
                            pointer<int32_t>(made.used), pointer<int32_t>(made.choice)});
  return made;
}

}  // namespace maskwright::ops
