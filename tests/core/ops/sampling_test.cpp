#include <bit>

#include <maskwright/core/batch_layout.h>
#include <maskwright/core/ops/detection/sampling.h>
#include <maskwright/tests/support/tensors.h>

using namespace maskwright;
using namespace maskwright::testing;

namespace {

Tensor boxes_of(const std::vector<float>& corners) { return at::tensor(corners).view({1, -1, 4}); }

ops::Objects objects_of(const std::vector<float>& corners, const std::vector<int32_t>& labels,
                        int64_t key = 0) {
  return {boxes_of(corners), at::tensor(labels).unsqueeze(0), at::full({1}, key, at::kLong)};
}

struct Outlines {
  std::vector<MaskHeader> headers;
  std::vector<int32_t> words;

  [[nodiscard]] ops::MaskTargets draw(const Tensor& boxes, const Tensor& objects, int size) {
    const Tensor table =
        at::from_blob(headers.data(), {1, std::ssize(headers), kMaskHeaderWords}, at::kInt);
    const at::Device device = boxes.device();
    return ops::mask_targets(boxes, objects.to(device), table.to(device),
                             at::tensor(words).to(device), size);
  }
};

// On a 4 x 4 grid: the left half and the bottom right pixel as polygons, the same mirrored, and the
// top row of the last three columns as runs.
Outlines test_outlines() {
  Outlines outlines;
  for (const auto& part : {std::vector<float>{0, 0, 2, 0, 2, 4, 0, 4}, {3, 3, 4, 3, 4, 4, 3, 4}}) {
    outlines.words.push_back(4);
    for (const float value : part) outlines.words.push_back(std::bit_cast<int32_t>(value));
  }
  outlines.words.insert(outlines.words.end(), {4, 5, 8, 9, 12, 13, 16});
  outlines.headers = {{MaskKind::kPolygons, 0, 18},
                      {MaskKind::kPolygons, 0, 18, 0, 0, -1, 4},
                      {MaskKind::kRuns, 18, 7, 4, 4},
                      {}};
  return outlines;
}

}  // namespace

TEST_CASE("positives come first, then negatives; crowds and empty boxes are left out") {
  const Tensor candidates = boxes_of({50,
                                      50,
                                      60,
                                      60,
                                      /* in a crowd */ 100,
                                      100,
                                      110,
                                      110,
                                      /* empty */ 0,
                                      0,
                                      0,
                                      0,
                                      /* IoU 0.4 */ 0,
                                      0,
                                      10,
                                      4,
                                      /* IoU 0.8 */ 0,
                                      0,
                                      10,
                                      8});
  const ops::Objects objects =
      objects_of({90, 90, 200, 200, 0, 0, 10, 10, 0, 0, 0, 0}, {kCrowdLabel, 7, 0});
  const ops::Samples samples = ops::sample_boxes(candidates, objects, {4, 2, 0.7F, 0.3F});
  CHECK(same(samples.indices[0], at::tensor({4, 0, -1, -1}, at::kLong)));
  CHECK(same(samples.labels[0], at::tensor({7, 0, -1, -1}, at::kLong)));
  CHECK(same(samples.objects[0], at::tensor({1, -1, -1, -1}, at::kInt)));
  CHECK(distance(samples.target_deltas[0][0], at::tensor({0.0, 0.125, 0.0, std::log(1.25)})) <
        1e-6);
}

TEST_CASE("an object's best box is positive however poor, if asked") {
  const Tensor candidates = boxes_of({0, 0, 10, 1, 0, 0, 10, 2, 50, 50, 60, 60});
  const ops::Samples samples =
      ops::sample_boxes(candidates, objects_of({0, 0, 10, 10}, {1}), {3, 3, 0.7F, 0.3F, 0, true});
  CHECK(samples.indices[0][0].item<int>() == 1);
  CHECK(same(samples.labels[0], at::tensor({1, 0, 0}, at::kLong)));
}

TEST_CASE("the draw is uniform and depends on the key alone") {
  const Tensor candidates = boxes_of({0, 0, 5, 5}).repeat({1, 20, 1});
  const auto draw = [&](int64_t key) {
    return ops::sample_boxes(candidates, objects_of({0, 0, 0, 0}, {0}, key), {5, 1}).indices[0];
  };
  std::vector<Tensor> draws;
  for (int key = 0; key < 800; ++key) draws.push_back(draw(key));
  CHECK((at::bincount(at::cat(draws)) - 200).abs().max().item<int>() < 50);  // Four deviations.
  CHECK(same(draw(3), draws[3]));
}

TEST_CASE("mask targets follow polygons, flips and runs") {
  const ops::MaskTargets targets = test_outlines().draw(
      boxes_of({0, 0, 4, 4}).repeat({1, 5, 1}), at::tensor({0, 1, 2, 3, -1}).unsqueeze(0), 4);
  const Tensor polygons = at::tensor({1.F, 1.F, 0.F, 0.F}).repeat({4, 1});
  polygons[3][3].fill_(1);
  const Tensor runs = at::zeros({4, 4});
  runs[0].slice(0, 1).fill_(1);
  CHECK(same(targets.masks[0], at::stack({polygons, polygons.flip(1), runs, runs * 0, runs * 0})));
  CHECK(same(targets.valid[0], at::tensor({1, 1, 1, 0, 0}).to(at::kBool)));
}

TEST_CASE("sampling and mask targets match their twins", "[gpu][gpu]") {
  const auto gpu = find_gpu();
  if (!gpu) return;
  at::manual_seed(0);
  ops::Objects objects{random_boxes(3, 40, 300), at::randint(1, 5, {3, 40}, at::kInt),
                       at::arange(3, at::kLong)};
  objects.labels[0][3].fill_(kCrowdLabel);
  objects.labels[1].slice(0, 2).zero_();
  objects.labels[2].zero_();
  for (const Tensor& candidates : {random_boxes(3, 900, 300), random_boxes(1, 30000, 300)[0]}) {
    const ops::SamplingOptions options{256,           64, 0.5F, 0.3F, 0, candidates.dim() == 2,
                                       {10, 10, 5, 5}};
    const ops::Samples wanted = ops::sample_boxes(candidates, objects, options);
    const ops::Samples got = ops::sample_boxes(
        candidates.to(*gpu),
        {objects.boxes.to(*gpu), objects.labels.to(*gpu), objects.keys.to(*gpu)}, options);
    CHECK(same(got.indices, wanted.indices));
    CHECK(same(got.labels, wanted.labels));
    CHECK(distance(got.target_deltas, wanted.target_deltas) < 1e-5);
  }
  const Tensor boxes = random_boxes(1, 200, 5) - 0.5;
  const Tensor slots = at::randint(-1, 4, {1, 200});
  CHECK(distance(test_outlines().draw(boxes.to(*gpu), slots, 28).masks,
                 test_outlines().draw(boxes, slots, 28).masks) < 0.01);
}
