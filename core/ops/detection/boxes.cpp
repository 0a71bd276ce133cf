#include <torch/utils.h>

#include <maskwright/core/ops/detection/anchor_grid.h>
#include <maskwright/core/ops/detection/boxes.h>
#include <maskwright/core/ops/kernels/nms.h>
#include <maskwright/core/ops/kernels/top_k.h>
#include <maskwright/core/ops/launch.h>

namespace maskwright::ops {
namespace {

using kernels::Box;

void suppress(const ScoredBoxes& lists, int length, float threshold, int enough) {
  const int64_t count = lists.scores.numel();
  const Tensor overlaps =
      lists.scores.is_cuda()
          ? at::empty({count, (length + 63) / 64}, lists.scores.options().dtype(at::kLong))
          : Tensor();
  launch(lists.scores.device(),
         kernels::Nms{static_cast<int>(count / length), length, threshold, enough,
                      pointer<Box>(lists.boxes), pointer<int32_t>(lists.labels),
                      pointer<float>(lists.scores), pointer<int64_t>(overlaps)});
}

ScoredBoxes empty_boxes(const Tensor& scores) {
  return {at::empty({scores.size(0), scores.size(1), 4}, scores.options()), scores,
          at::empty(scores.sizes(), scores.options().dtype(at::kInt))};
}

Ranking rank_by_sorting(const Tensor& scores, const std::vector<int64_t>& lengths, int64_t k) {
  std::vector<Tensor> values, indices;
  int64_t first = 0;
  for (const Tensor& segment :
       at::where(scores.isnan(), kernels::kEmpty, scores + 0.0).split_with_sizes(lengths, 1)) {
    const auto [sorted, order] =
        at::constant_pad_nd(segment, {0, std::max<int64_t>(k - segment.size(1), 0)},
                            kernels::kEmpty)
            .sort(/*stable=*/true, 1, /*descending=*/true);
    values.push_back(sorted.narrow(1, 0, k));
    indices.push_back(at::where(values.back().isneginf(), -1, order.narrow(1, 0, k) + first));
    first += segment.size(1);
  }
  return {at::stack(values, 1), at::stack(indices, 1).to(at::kInt)};
}

struct Selection {
  std::vector<int64_t> lengths;  // Of the segments, each with a top-k and an NMS of its own.
  int classes;
  DeltaWeights weights;
  int height, width;
  float min_size;
  int64_t pre_nms;
  float nms_iou;
  int post_nms;
};

// references: [T, 4] for all images or [N, P, 4]. scores: [N, candidates]. deltas: [N, candidates,
// 4].
ScoredBoxes select(const Tensor& references, const Tensor& scores, const Tensor& deltas,
                   const Selection& how) {
  const int64_t longest = *std::max_element(how.lengths.begin(), how.lengths.end());
  const Ranking best = top_k(scores, how.lengths, std::min(how.pre_nms, longest));
  const ScoredBoxes decoded = empty_boxes(best.scores.flatten(1));
  const int chosen = extent(decoded.scores, 1);
  const Tensor from = packed(references, at::kFloat);
  const Tensor moves = packed(deltas, at::kFloat);
  launch(scores.device(),
         kernels::DecodeBoxes{decoded.scores.numel(),
                              chosen,
                              extent(scores, 1),
                              how.classes,
                              pointer<int32_t>(best.indices),
                              pointer<Box>(from),
                              from.dim() == 3 ? from.size(1) : 0,
                              pointer<kernels::Deltas>(moves),
                              {how.weights[0], how.weights[1], how.weights[2], how.weights[3]},
                              static_cast<float>(how.height),
                              static_cast<float>(how.width),
                              how.min_size,
                              pointer<float>(decoded.scores),
                              pointer<Box>(decoded.boxes),
                              pointer<int32_t>(decoded.labels)});
  suppress(decoded, extent(best.scores, 2), how.nms_iou, how.post_nms);

  const Ranking kept = top_k(decoded.scores, {chosen}, how.post_nms);
  ScoredBoxes result = empty_boxes(kept.scores.flatten(1));
  launch(scores.device(),
         kernels::GatherBoxes{result.scores.numel(), how.post_nms, chosen,
                              pointer<int32_t>(kept.indices), pointer<Box>(decoded.boxes),
                              pointer<int32_t>(decoded.labels), pointer<Box>(result.boxes),
                              pointer<int32_t>(result.labels)});
  return result;
}

}  // namespace

Ranking top_k(const Tensor& scores, const std::vector<int64_t>& lengths, int64_t k) {
  kernels::TopK kernel;
  kernel.segments = static_cast<int>(lengths.size());
  TORCH_CHECK(kernel.segments <= kernels::kMaxLevels && k > 0, "top_k: got ", kernel.segments,
              " segments and k = ", k, ", want at most ", kernels::kMaxLevels, " and k > 0");
  for (int s = 0; s < kernel.segments; ++s)
    kernel.first[s + 1] = kernel.first[s] + static_cast<int>(lengths[s]);
  TORCH_CHECK(scores.dim() == 2 && scores.size(1) == kernel.first[kernel.segments],
              "top_k: got scores ", scores.sizes(), ", want [N, ", kernel.first[kernel.segments],
              "]");
  const Tensor input = packed(scores.detach(), at::kFloat);
  if (scores.is_cuda() && k > kernels::TopK::kMost) return rank_by_sorting(input, lengths, k);
  Ranking ranking{at::empty({scores.size(0), kernel.segments, k}, input.options()),
                  at::empty({scores.size(0), kernel.segments, k}, input.options().dtype(at::kInt))};
  kernel.rows = extent(scores, 0);
  kernel.k = static_cast<int>(k);
  kernel.scores = pointer<float>(input);
  kernel.values = pointer<float>(ranking.scores);
  kernel.indices = pointer<int32_t>(ranking.indices);
  Tensor scratch;
  if (scores.is_cuda()) {
    int64_t chunks = 0;
    for (const int64_t length : lengths) chunks += kernels::TopK::chunks(length);
    scratch = at::empty({2, kernel.rows * chunks * k}, input.options().dtype(at::kLong));
    kernel.scratch[0] = pointer<uint64_t>(scratch[0]);
    kernel.scratch[1] = pointer<uint64_t>(scratch[1]);
  }
  launch(scores.device(), kernel);
  return ranking;
}

Tensor nms(const Tensor& boxes, const Tensor& scores, const Tensor& labels, double threshold) {
  TORCH_CHECK(boxes.dim() == 3 && boxes.size(2) == 4 &&
                  scores.sizes() == boxes.sizes().slice(0, 2) &&
                  (!labels.defined() || labels.sizes() == scores.sizes()) &&
                  boxes.device() == scores.device(),
              "nms: got boxes ", boxes.sizes(), " and scores ", scores.sizes(),
              ", want [N, R, 4] and [N, R] on one device, and labels like the scores");
  const torch::NoGradGuard no_gradient;
  const ScoredBoxes lists{
      packed(boxes, at::kFloat), scores.to(at::kFloat).clone(at::MemoryFormat::Contiguous),
      labels.defined() ? packed(labels.to(scores.device()), at::kInt)
                       : at::zeros(scores.sizes(), scores.options().dtype(at::kInt))};
  if (scores.numel() > 0)
    suppress(lists, extent(scores, 1), static_cast<float>(threshold), extent(scores, 1));
  return lists.scores;
}

Anchors make_anchors(const std::vector<AnchorLevel>& levels, const std::vector<Tensor>& maps) {
  Anchors anchors{levels, {}, {}};
  for (const Tensor& map : maps) anchors.sizes.push_back({extent(map, 2), extent(map, 3)});
  kernels::MakeAnchors kernel;
  kernel.grid = grid_of(anchors);
  kernel.count = kernel.grid.first[kernel.grid.levels];
  for (int level = 0; level < kernel.grid.levels; ++level) {
    kernel.stride[level] = static_cast<float>(levels[level].stride);
    kernel.offset[level] = levels[level].offset;
    for (int shape = 0; shape < kernel.grid.shapes; ++shape) {
      std::copy_n(levels[level].sizes.at(shape).begin(), 2, kernel.size[level][shape]);
    }
  }
  anchors.boxes = at::empty({kernel.count, 4}, maps.at(0).options().dtype(at::kFloat));
  kernel.anchors = pointer<Box>(anchors.boxes);
  launch(anchors.boxes.device(), kernel);
  return anchors;
}

void spread_predictions(const Tensor& map, int shapes, int64_t first, const Tensor& logits,
                        const Tensor& deltas) {
  const Tensor cells = packed(map);
  const int anchors = extent(map, 2) * extent(map, 3) * shapes;
  launch(map.device(), kernels::SpreadPredictions{map.size(0) * anchors, element_of(map), anchors,
                                                  shapes, extent(map, 1), extent(logits, 1),
                                                  pointer(cells), pointer<float>(logits) + first,
                                                  pointer<kernels::Deltas>(deltas) + first});
}

ScoredBoxes propose(const Anchors& anchors, const Tensor& logits, const Tensor& deltas,
                    const ProposalOptions& options) {
  TORCH_CHECK(deltas.numel() == 4 * logits.numel(), "propose: got logits ", logits.sizes(),
              " and deltas ", deltas.sizes(), ", want [N, T] and [N, T, 4]");
  const torch::NoGradGuard no_gradient;
  const kernels::AnchorGrid grid = grid_of(anchors);
  std::vector<int64_t> lengths(grid.levels);
  for (int level = 0; level < grid.levels; ++level)
    lengths[level] = grid.first[level + 1] - grid.first[level];
  return select(anchors.boxes, logits, deltas,
                {lengths,
                 1,
                 {1, 1, 1, 1},
                 options.height,
                 options.width,
                 options.min_size,
                 options.pre_nms_top_k,
                 options.nms_iou,
                 options.post_nms_top_k});
}

ScoredBoxes detect(const ScoredBoxes& proposals, const Tensor& logits, const Tensor& deltas,
                   const DetectionOptions& options) {
  TORCH_CHECK(logits.dim() == 2 && logits.size(0) == proposals.scores.numel() &&
                  deltas.numel() == 4 * logits.numel(),
              "detect: got logits ", logits.sizes(), " and deltas ", deltas.sizes(),
              " for proposals ", proposals.scores.sizes(),
              ", want [N * P, K + 1] and [N * P, 4 (K + 1)]");
  const torch::NoGradGuard no_gradient;
  const int64_t images = proposals.scores.size(0);
  Tensor scores = packed(at::softmax(logits, 1, at::kFloat));
  const Tensor proposed = packed(proposals.scores, at::kFloat);
  launch(scores.device(),
         kernels::DropScores{scores.numel(), extent(scores, 1), options.score_threshold,
                             pointer<float>(proposed), pointer<float>(scores)});
  scores = scores.view({images, -1});
  const ScoredBoxes found = select(proposals.boxes, scores, deltas.reshape({images, -1, 4}),
                                   {{scores.size(1)},
                                    extent(logits, 1),
                                    options.weights,
                                    options.height,
                                    options.width,
                                    kMinDetectionSize,
                                    options.pre_nms_top_k,
                                    options.nms_iou,
                                    options.max_detections});
  return {found.boxes, found.scores.clamp_min(0), found.labels};
}

}  // namespace maskwright::ops
