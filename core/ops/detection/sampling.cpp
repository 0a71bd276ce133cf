#include <maskwright/core/ops/detection/boxes.h>
#include <maskwright/core/ops/detection/sampling.h>
#include <maskwright/core/ops/kernels/mask_targets.h>
#include <maskwright/core/ops/kernels/sampling.h>
#include <maskwright/core/ops/launch.h>

namespace maskwright::ops {

using kernels::Box;

Samples sample_boxes(const Tensor& candidates, const Objects& objects,
                     const SamplingOptions& options) {
  const int64_t images = objects.labels.size(0);
  TORCH_CHECK(
      candidates.size(-1) == 4 && (candidates.dim() == 2 || candidates.size(0) == images) &&
          objects.boxes.numel() == 4 * objects.labels.numel() && objects.keys.numel() == images,
      "sample_boxes: got candidates ", candidates.sizes(), ", boxes ", objects.boxes.sizes(),
      " and labels ", objects.labels.sizes(), ", want [N, T, 4], [N, G, 4] and [N, G]");
  const at::Device device = candidates.device();
  const Tensor boxes = packed(candidates.detach(), at::kFloat);
  const Tensor object_boxes = packed(objects.boxes, at::kFloat);
  const Tensor labels = packed(objects.labels, at::kInt);
  const Tensor keys = packed(objects.keys, at::kLong);
  const int count = extent(boxes, -2);
  const kernels::Matching matching{count,
                                   extent(labels, 1),
                                   pointer<Box>(boxes),
                                   boxes.dim() == 3 ? count : 0,
                                   pointer<Box>(object_boxes),
                                   pointer<int32_t>(labels)};

  Tensor best_iou;
  if (options.keep_best) {
    best_iou = at::zeros(labels.sizes(), boxes.options());
    launch(device, kernels::FindBestIou{images * count, matching, pointer<float>(best_iou)});
  }
  const Tensor matches = at::empty({images, count}, labels.options());
  const Tensor tickets = at::empty({images, int64_t{2} * count}, boxes.options());
  launch(device, kernels::MatchBoxes{images * count, matching, options.positive_iou,
                                     options.negative_iou_high, options.negative_iou_low,
                                     pointer<float>(best_iou), pointer<int64_t>(keys), options.salt,
                                     pointer<int32_t>(matches), pointer<float>(tickets)});
  const Ranking drawn = top_k(tickets, {count, count}, options.samples);

  const auto slots = [&](at::ScalarType type) {
    return at::empty({images, options.samples}, boxes.options().dtype(type));
  };
  const auto quads = [&] { return at::empty({images, options.samples, 4}, boxes.options()); };
  Samples samples{slots(at::kLong), slots(at::kLong), slots(at::kInt), quads(), quads(), quads()};
  const DeltaWeights& w = options.weights;
  launch(device, kernels::FillSamples{images * options.samples,
                                      matching,
                                      options.samples,
                                      std::min(options.max_positives, options.samples),
                                      pointer<int32_t>(drawn.indices),
                                      pointer<int32_t>(matches),
                                      {w[0], w[1], w[2], w[3]},
                                      pointer<int64_t>(samples.indices),
                                      pointer<int64_t>(samples.labels),
                                      pointer<int32_t>(samples.objects),
                                      pointer<Box>(samples.boxes),
                                      pointer<Box>(samples.target_boxes),
                                      pointer<kernels::Deltas>(samples.target_deltas)});
  return samples;
}

MaskTargets mask_targets(const Tensor& boxes, const Tensor& objects, const Tensor& mask_headers,
                         const Tensor& mask_words, int size) {
  TORCH_CHECK(objects.dim() == 2 && boxes.numel() == 4 * objects.numel() &&
                  mask_headers.dim() == 3 && mask_headers.size(2) == kMaskHeaderWords,
              "mask_targets: got boxes ", boxes.sizes(), ", objects ", objects.sizes(),
              " and headers ", mask_headers.sizes(), ", want [N, R, 4], [N, R] and [N, G, ",
              kMaskHeaderWords, "]");
  const Tensor regions = packed(boxes.detach(), at::kFloat);
  const Tensor slots = packed(objects, at::kInt);
  const Tensor headers = packed(mask_headers, at::kInt);
  const Tensor words = packed(mask_words, at::kInt);
  MaskTargets targets{at::empty({slots.size(0), slots.size(1), size, size}, regions.options()),
                      at::empty(slots.sizes(), regions.options().dtype(at::kBool))};
  launch(boxes.device(),
         kernels::MaskTargets{
             targets.masks.numel(), ops::extent(slots, 1), size, ops::extent(headers, 1),
             pointer<Box>(regions), pointer<int32_t>(slots), pointer<MaskHeader>(headers),
             pointer<int32_t>(words), pointer<float>(targets.masks), pointer<bool>(targets.valid)});
  return targets;
}

}  // namespace maskwright::ops
