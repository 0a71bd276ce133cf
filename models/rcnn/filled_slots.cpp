#include <maskwright/core/ops/detection/packing.h>
#include <maskwright/core/ops/graph/streams.h>
#include <maskwright/models/op.h>
#include <maskwright/models/rcnn/filled_slots.h>
#include <maskwright/models/rcnn/pool_boxes.h>

namespace maskwright {

Tensors on_filled_slots(const Rois& detections, const Tensors& outputs,
                        const std::function<Tensors(Rois, Tensors, const Pooler&)>& work) {
  if (!execution().fused || is_recording() || at::GradMode::is_enabled() ||
      !ops::can_choose(detections.boxes.device())) {
    return work(detections, outputs, blocks::roi_align);
  }
  const ops::Packing packing = ops::pack(detections.labels.gt(0));
  Tensors results;
  ops::run_one_of(packing.choice, packing.cases(), [&](int index, bool rehearsal) {
    const bool all = index == packing.cases() - 1;
    const int64_t count = packing.rows_of(index);
    const auto take = [&](const Tensor& slots) { return all ? slots : packing.take(slots, index); };
    const auto pool = [&](const std::vector<Tensor>& levels, const Tensor& /*boxes*/,
                          const RoiAlignOptions& options) {
      ops::Windows windows = ops::box_windows(detections.boxes, std::ssize(levels), options);
      windows.rows = all ? Tensor() : packing.rows;
      windows.kept = count;
      return ops::pool(levels, {windows})[0];
    };
    Tensors given;
    for (const auto& [name, output] : outputs) given[name] = take(output);
    const Tensors made = work({take(detections.boxes), take(detections.labels),
                               take(detections.scores), detections.input_size},
                              given, pool);
    if (rehearsal) return;
    for (const auto& [name, part] : made) {
      Tensor& whole = results[name];
      if (given.contains(name) && part.is_same(given[name])) {
        whole = outputs.at(name);
        continue;
      }
      std::vector<int64_t> shape = part.sizes().vec();
      std::ranges::copy(detections.labels.sizes(), shape.begin());
      if (!whole.defined()) whole = at::empty(shape, part.options());
      if (all) {
        whole.copy_(part);
      } else {
        whole.zero_().flatten(0, 1).index_copy_(0, packing.slots.narrow(0, 0, count), part[0]);
      }
    }
  });
  return results;
}

}  // namespace maskwright
