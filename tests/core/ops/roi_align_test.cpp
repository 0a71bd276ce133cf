#include <torch/autograd.h>

#include <maskwright/core/ops/detection/windows.h>
#include <maskwright/core/ops/roi_align.h>
#include <maskwright/tests/support/tensors.h>

using namespace maskwright;
using namespace maskwright::testing;

TEST_CASE("anchor windows are what a padded convolution reads") {
  at::manual_seed(0);
  const std::vector<Tensor> levels{at::randn({1, 8, 4, 5}), at::randn({1, 8, 2, 3})};
  const ops::Anchors anchors =
      ops::make_anchors({{4, 0.5, {{8, 8}, {9, 9}}}, {8, 0.5, {{8, 8}, {9, 9}}}}, levels);
  const Tensor windows =
      ops::pool(levels, {ops::anchor_windows(anchors, at::arange(1, 52, 2).unsqueeze(0), 3)})[0];
  const auto unfolded = [](const Tensor& map) {
    return at::im2col(map, {3, 3}, {1, 1}, {1, 1}, {1, 1})[0].t();
  };
  CHECK(same(windows.flatten(1), at::cat({unfolded(levels[0]), unfolded(levels[1])})));
}

TEST_CASE("windows can be pooled in another order") {
  for (const Placement& place : placements()) {
    at::manual_seed(0);
    const Tensor map = coarse_noise({2, 8, 16, 16});
    const Tensor rows = at::randperm(10).to(place.device);
    const Tensor gradient = place.put(coarse_noise({10, 8, 3, 3}));
    ops::Windows windows = ops::box_windows(random_boxes(2, 5, 64).to(place.device), 1, {3});
    const std::array maps{place.put(map).requires_grad_(), place.put(map).requires_grad_()};
    const Tensor wanted = ops::pool({maps[0]}, {windows})[0];
    windows.rows = rows;
    const Tensor got = ops::pool({maps[1]}, {windows})[0].index_select(0, rows);
    wanted.backward(gradient);
    got.backward(gradient);
    CHECK(distance(got, wanted) == 0);
    CHECK(distance(maps[1].grad(), maps[0].grad()) == 0);
    windows.kept = 4;
    CHECK(same(ops::pool({maps[0].detach()}, {windows})[0],
               wanted.index_select(0, rows.argsort().narrow(0, 0, 4))));
  }
}

TEST_CASE("pooling matches its twin, forward and backward", "[gpu][gpu]") {
  if (!find_gpu()) return;
  struct Case {
    int64_t channels, boxes;
    RoiAlignOptions options;
  };
  for (const Case& each :
       {Case{264, 40, {7, 2, true}}, Case{8, 1100, {3, 1, false}}, Case{35, 20, {56, 2, true}},
        Case{256, 600, {7, 2, true}}, Case{288, 70, {14, 3, false}}, Case{32, 20, {56, 2, true}}}) {
    at::manual_seed(0);
    std::vector<Tensor> maps;
    for (const int64_t side : {127, 64, 32, 16, 7})
      maps.push_back(coarse_noise({2, each.channels, side, side + 2}));
    const Tensor boxes = random_boxes(2, each.boxes, 560) - 20;  // Some overhang each edge.
    boxes[0][0].zero_();
    boxes[0][1].copy_(at::tensor({0.F, 0.F, 510.F, 505.F}));
    const Tensor indices = at::randint(-1, 22046, {2, 500});
    indices[0][0].fill_(22045);

    const auto run = [&](const Placement& place) {
      std::vector<Tensor> levels;
      for (const Tensor& map : maps) levels.push_back(place.put(map).requires_grad_());
      const ops::Anchors anchors =
          ops::make_anchors(std::vector<AnchorLevel>(5, {4, 0.5, {{8, 8}}}), levels);
      std::vector<Tensor> results =
          ops::pool(levels, {ops::box_windows(boxes.to(place.device), 4, each.options),
                             ops::anchor_windows(anchors, indices.to(place.device), 3)});
      at::manual_seed(1);
      const std::vector<Tensor> seeds{place.put(coarse_noise(results[0].sizes())),
                                      place.put(coarse_noise(results[1].sizes()))};
      for (const Tensor& gradient : torch::autograd::grad(results, levels, seeds))
        results.push_back(gradient);
      return results;
    };
    const std::vector<Tensor> wanted = run(placements()[0]);
    for (const Placement& place : placements()) {
      const std::vector<Tensor> got = run(place);
      for (size_t i = 0; i < got.size(); ++i) {
        CAPTURE(each.channels, place.dtype, i);
        CHECK(distance(got[i], wanted[i]) < place.tolerance);
      }
    }
  }
}
