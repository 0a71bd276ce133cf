// Each lowered block, run in ONNX Runtime, against the op that the checkpoint runs.
#include <ATen/ATen.h>

#include <maskwright/core/onnx/rules.h>
#include <maskwright/core/onnx/selection.h>
#include <maskwright/core/ops/detection/boxes.h>
#include <maskwright/core/ops/roi_align.h>
#include <maskwright/core/ops/tensors.h>
#include <maskwright/models/rcnn/pool_boxes.h>
#include <maskwright/models/rcnn/select_boxes.h>
#include <maskwright/runtime/onnx/session.h>
#include <maskwright/runtime/onnx_predictor.h>
#include <maskwright/tests/support/catch.h>
#include <maskwright/tests/support/onnx_trial.h>

namespace maskwright::exporting {
namespace {

constexpr int kHeight = 480;  // Level 6 has an odd width, and its last row is half outside.
constexpr int kWidth = 704;

std::vector<Tensor> pyramid(int min_level, int levels, int64_t channels) {
  std::vector<Tensor> maps;
  for (int stride = 1 << min_level; std::ssize(maps) < levels; stride *= 2) {
    maps.push_back(
        at::randn({2, channels, (kHeight + stride - 1) / stride, (kWidth + stride - 1) / stride}));
  }
  return maps;
}

/// [2, count, 4], with sides from half a pixel to the whole input. Many touch or hug an edge.
Tensor random_boxes(int64_t count) {
  const Tensor input = at::tensor({kWidth * 1.0F, kHeight * 1.0F});
  const Tensor size = at::minimum(at::exp2(at::rand({2, count, 2}) * 12 - 1), input);
  const Tensor place = (at::rand({2, count, 2}) * 2 - 0.5).clamp(0, 1);
  const Tensor low = place * (input - size);
  return at::cat({low, at::minimum(low + size, input)}, 2);
}

/// Few distinct numbers, so that many are tied.
Tensor coarse(const Tensor& x) { return (x * 2).round() / 2; }

TEST_CASE("RoiAlign on the packed pyramid pools as it does level by level") {
  if (skipped()) return;
  const bool aligned = GENERATE(true, false);
  const auto [min_level, levels] = GENERATE(table<int, int>({{2, 4}, {2, 5}, {3, 2}, {4, 1}}));
  const GraphKind graph = GENERATE(GraphKind::kStandard, GraphKind::kStatic);
  CAPTURE(aligned, min_level, levels, graph);
  at::manual_seed(1);
  const RoiAlignOptions options{5, levels % 2 + 1, aligned, min_level};
  const auto maps = pyramid(min_level, levels, 3);
  const Tensor boxes = random_boxes(300);

  Trial trial;
  const Atlas atlas = pack_levels(trial.b, trial.add(maps));
  trial.expect(lower_roi_align(trial.b, options, atlas, trial.add(boxes), graph),
               ops::roi_align(maps, boxes, options), 5e-4);
  trial.run();
}

TEST_CASE("Propose chooses the same boxes in the same order") {
  if (skipped()) return;
  // More than a level has, more than there are in all, and more than one TopK may take.
  const auto [before, after] = GENERATE(table<int, int>({{300, 100}, {20, 200}, {3900, 3900}}));
  const GraphKind graph = GENERATE(GraphKind::kStandard, GraphKind::kStatic);
  CAPTURE(before, after, graph);
  at::manual_seed(2);
  const ProposalOptions options{kHeight, kWidth, before, after, 0.6F, 4};
  std::vector<AnchorLevel> anchors;
  for (const float stride : {16.0F, 32.0F, 64.0F}) {
    anchors.push_back({static_cast<int>(stride),
                       0.5F,
                       {{4 * stride, 4 * stride}, {stride, 6 * stride}, {6 * stride, stride}}});
  }
  std::vector<Tensor> logits = pyramid(4, 3, 3);
  for (Tensor& map : logits) map = coarse(map);
  std::vector<Tensor> deltas = pyramid(4, 3, 12);
  deltas[0][0][2].fill_(30);  // Past kMaxLogScale.
  const auto by_anchor = [](std::vector<Tensor> maps) {
    for (Tensor& map : maps) map = map.permute({0, 2, 3, 1}).flatten(1);
    return at::cat(maps, 1);
  };
  const auto expected = ops::propose(ops::make_anchors(anchors, logits), by_anchor(logits),
                                     by_anchor(deltas).view({2, -1, 4}), options);

  Trial trial;
  logits.insert(logits.end(), deltas.begin(), deltas.end());
  const Values made =
      lower_propose(trial.b, anchors, options, trial.add(logits), after, NmsKind::kStandard, graph);
  trial.expect(made[0], expected.boxes, 1e-2);
  trial.expect(made[1], expected.scores.clamp_min(kEmptyScore), 0);
  trial.run();
}

TEST_CASE("Detect finds the same objects, and none in an image without proposals") {
  if (skipped()) return;
  const auto [classes, before, most] =
      GENERATE(table<int, int, int>({{1, 2048, 100}, {5, 64, 20}, {5, 2048, 400}}));
  const GraphKind graph = GENERATE(GraphKind::kStandard, GraphKind::kStatic);
  CAPTURE(classes, before, most, graph);
  at::manual_seed(3);
  constexpr int64_t kProposals = 60;
  const DetectionOptions options{kHeight, kWidth, {10, 8, 5, 4}, 0.1F, before, 0.3F, most};
  const ops::ScoredBoxes proposals{random_boxes(kProposals), at::randn({2, kProposals}), {}};
  proposals.scores[0].slice(0, 50).fill_(-INFINITY);
  proposals.scores[1].fill_(-INFINITY);
  // Whole rows repeat, which ties their scores.
  const Tensor logits = at::randn({kProposals / 3, classes + 1}).mul(2).repeat({6, 1});
  const Tensor deltas = at::randn({2 * kProposals, 4 * (classes + 1)}) * 3;
  const auto expected = ops::detect(proposals, logits, deltas, options);
  REQUIRE(expected.labels[0].count_nonzero().item<int>() >= 15);
  REQUIRE(expected.labels[1].count_nonzero().item<int>() == 0);

  Trial trial;
  const auto inputs =
      trial.add({proposals.boxes, proposals.scores.clamp_min(kEmptyScore), logits, deltas});
  const Values made = lower_detect(trial.b, options, inputs, most, NmsKind::kStandard, graph);
  trial.expect(made[0], expected.boxes, 1e-2);
  trial.expect(made[1], expected.scores, 1e-6);
  trial.expect(made[2], expected.labels, 0);
  trial.run();
}

TEST_CASE("the static graph settles a chain as far as its rounds go, and loses no box beyond") {
  if (skipped()) return;
  // Each box suppresses the next and no other, so NMS keeps every second one.
  constexpr int64_t kCount = kSuppressionRounds + 8;
  const Tensor place = at::arange(kCount);
  const Tensor boxes = place.view({-1, 1}) * at::tensor({2.0F, 0.0F, 2.0F, 0.0F}) +
                       at::tensor({0.0F, 0.0F, 10.0F, 10.0F});

  Trial trial;
  const Candidates chain{.rows = 1,
                         .count = kCount,
                         .boxes = trial.add(boxes).value,
                         .valid = trial.b.cast(trial.add(at::ones({kCount})).value, Type::kBool)};
  trial.expect(survivors(trial.b, chain, 0.5F, kCount, NmsKind::kStandard, GraphKind::kStatic),
               (place % 2 == 0) | (place >= kSuppressionRounds), 0);
  trial.run();
}

}  // namespace
}  // namespace maskwright::exporting
