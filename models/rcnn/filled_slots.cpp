#include <maskwright/core/ops/graph/streams.h>
#include <maskwright/models/op.h>
#include <maskwright/models/rcnn/filled_slots.h>

namespace maskwright {
namespace {

constexpr int kCases = 4;  // Each has twice the slots of the one before.

}  // namespace

Tensors on_filled_slots(const Rois& detections, const Tensors& outputs,
                        const std::function<Tensors(Rois, Tensors)>& work) {
  if (!execution().fused || is_recording() || at::GradMode::is_enabled() ||
      !ops::can_choose(detections.boxes.device())) {
    return work(detections, outputs);
  }
  const int64_t slots = detections.labels.size(1);
  const auto slots_of = [&](int index) { return ((slots - 1) >> (kCases - 1 - index)) + 1; };
  // Detections come first in their slots, so the first slot beyond a case tells if it is enough.
  const Tensor filled = detections.labels.gt(0).any(0);
  std::vector<Tensor> too_few{at::zeros({1}, filled.options())};
  for (int index = 0; slots_of(index) < slots; ++index)
    too_few.push_back(filled.narrow(0, slots_of(index), 1));

  Tensors results;
  ops::run_one_of(at::cat(too_few).sum(at::kInt), kCases, [&](int index, bool rehearsal) {
    const int64_t count = slots_of(index);
    const auto first = [&](const Tensor& all) { return all.narrow(1, 0, count).contiguous(); };
    Tensors given;
    for (const auto& [name, output] : outputs) given[name] = first(output);
    const Tensors made = work({first(detections.boxes), first(detections.labels),
                               first(detections.scores), detections.input_size},
                              given);
    if (rehearsal) return;
    for (const auto& [name, part] : made) {
      Tensor& whole = results[name];
      if (given.contains(name) && part.is_same(given[name])) {
        whole = outputs.at(name);
        continue;
      }
      std::vector<int64_t> shape = part.sizes().vec();
      shape[1] = slots;
      if (!whole.defined()) whole = at::empty(shape, part.options());
      whole.narrow(1, 0, count).copy_(part);
      whole.narrow(1, count, slots - count).zero_();
    }
  });
  return results;
}

}  // namespace maskwright
