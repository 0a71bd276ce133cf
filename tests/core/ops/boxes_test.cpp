#include <maskwright/core/ops/detection/boxes.h>
#include <maskwright/tests/support/tensors.h>

using namespace maskwright;
using namespace maskwright::testing;

namespace {

ops::Anchors test_anchors(at::Device device) {
  const auto options = at::dtype(at::kFloat).device(device);
  return ops::make_anchors(
      {{4, 0.5, {{32, 32}, {44, 22}, {22, 44}}}, {8, 0.5, {{64, 64}, {90, 45}, {45, 90}}}},
      {at::empty({1, 1, 50, 60}, options), at::empty({1, 1, 25, 30}, options)});
}

}  // namespace

TEST_CASE("top_k is the start of a stable sort") {
  at::manual_seed(0);
  const std::vector<int64_t> lengths{60000, 5000, 7, 9000};
  Tensor scores = at::randn({4, 74007});
  scores[1].round_();  // Ties by the thousand.
  scores[2].masked_fill_(at::rand({74007}) < 0.99, -INFINITY);
  scores[3].fill_(-2);
  for (const int64_t k : {1, 300, 2000, 4096, 6000}) {
    for (const at::Device device : {at::Device(at::kCPU), open_device("auto")}) {
      const ops::Ranking ranking = ops::top_k(scores.to(device), lengths, k);
      int64_t first = 0;
      for (int64_t s = 0; s < 4; first += lengths[s++]) {
        CAPTURE(k, s, device.str());
        const int64_t count = std::min(k, lengths[s]);
        const auto [values, order] =
            (scores.narrow(1, first, lengths[s]) + 0.0).sort(true, 1, true);
        const Tensor wanted =
            (order + first).masked_fill(values.isneginf(), -1).narrow(1, 0, count);
        CHECK(same(ranking.indices.select(1, s).narrow(1, 0, count), wanted.to(at::kInt)));
        CHECK(same(ranking.scores.select(1, s).narrow(1, 0, count), values.narrow(1, 0, count)));
        CHECK((ranking.indices.select(1, s).slice(1, count) == -1).all().item<bool>());
      }
    }
  }
}

TEST_CASE("top_k never chooses NaN") {
  const ops::Ranking ranking = ops::top_k(at::tensor({NAN, 1.0F, 2.0F}).unsqueeze(0), {3}, 3);
  CHECK(same(ranking.indices.flatten(), at::tensor({2, 1, -1}, at::kInt)));
}

TEST_CASE("anchors are numbered by level, row, column and shape") {
  const Tensor boxes = test_anchors(at::kCPU).boxes;
  CHECK(same(boxes[(2 * 60 + 5) * 3 + 1], at::tensor({0.F, -1.F, 44.F, 21.F})));
  CHECK(same(boxes[50 * 60 * 3], at::tensor({-28.F, -28.F, 36.F, 36.F})));
}

TEST_CASE("NMS, proposals and detections match their twins", "[gpu][gpu]") {
  const auto gpu = find_gpu();
  if (!gpu) return;
  at::manual_seed(0);
  for (const int64_t length : {1, 64, 65, 2500}) {
    const Tensor boxes = random_boxes(3, length, 200);
    const Tensor labels = at::randint(3, {3, length});
    const Tensor scores = at::linspace(1, 0, length)
                              .repeat({3, 1})
                              .masked_fill(at::rand({3, length}) < 0.1, -INFINITY);
    CHECK(same(ops::nms(boxes.to(*gpu), scores.to(*gpu), labels.to(*gpu), 0.4),
               ops::nms(boxes, scores, labels, 0.4)));
  }

  const Tensor logits = at::randn({2, 11250});
  const Tensor deltas = at::randn({2, 11250, 4}) * 0.3;
  const ProposalOptions options{200, 240, 2000, 500, 0.7F, 2};
  const ops::ScoredBoxes wanted = ops::propose(test_anchors(at::kCPU), logits, deltas, options);
  const ops::ScoredBoxes got =
      ops::propose(test_anchors(*gpu), logits.to(*gpu), deltas.to(*gpu), options);
  CHECK(distance(got.boxes, wanted.boxes) < 1e-5);
  CHECK(same(got.scores, wanted.scores));

  const Tensor class_logits = at::randn({1000, 21}) * 2;
  const Tensor class_deltas = at::randn({1000, 84});
  const ops::ScoredBoxes found = ops::detect(wanted, class_logits, class_deltas, {200, 240});
  const ops::ScoredBoxes twin =
      ops::detect(got, class_logits.to(*gpu), class_deltas.to(*gpu), {200, 240});
  CHECK(found.scores.min().item<float>() > 0.3);
  CHECK(distance(twin.boxes, found.boxes) < 1e-5);
  CHECK(same(twin.labels, found.labels));
}
