#include <maskwright/export/prune/selection.h>
#include <maskwright/tests/support/catch.h>

namespace maskwright::pruning {
namespace {

using Places = std::vector<int64_t>;

struct Sum : Op {
  void prune(Channels& channels) const override {
    channels.tie(channels.input(0), channels.input(1));
    channels.pass();
  }
};

std::shared_ptr<Op> conv(const std::string& layer) {
  struct Pointwise : Op {
    void prune(Channels& channels) const override {
      const auto& shape = channels.output_shapes()[0];
      channels.filters({.uses = shape[2] * shape[3]});
    }
  };
  const auto op = std::make_shared<Pointwise>();
  op->layer = layer;
  return op;
}

/// Layers a and b of six channels meet in an add, which an output layer reads.
ChannelMap two_tied_layers() {
  const std::vector<int64_t> wide{1, 6, 4, 4};
  const Graph graph{.shapes = {{1, 4, 4, 3}, {1, 3, 4, 4}, wide, wide, wide, {1, 2, 4, 4}},
                    .nodes = {{std::make_shared<Op>(), {0}, {1}},
                              {conv("a"), {1}, {2}},
                              {conv("b"), {1}, {3}},
                              {std::make_shared<Sum>(), {2, 3}, {4}},
                              {conv("out"), {4}, {5}}},
                    .outputs = {{"out", 5}}};
  return trace_channels(graph, {});
}

Places survivors(const PruneOptions& options) {
  const ChannelMap map = two_tied_layers();
  // Over the largest: a is 1, 0.9, 0.1, 0.8, 0.45, 0.2 and b is 1, 0.05, 0.6, 0.4, 0.45, 0.1.
  const Kept kept =
      select_channels(map, {{10, 9, 1, 8, 4.5, 2}, {2, 0.1, 1.2, 0.8, 0.9, 0.2}, {1, 0}}, options);
  CHECK(kept_places(map.layers[2].outputs, kept) == Places{0, 1});
  return kept_places(map.layers[0].outputs, kept);
}

TEST_CASE("TAO's pruning controls keep the channels worked out by hand") {
  PruneOptions options{.threshold = 0.46, .granularity = 1, .min_filters = 1};
  CHECK(survivors(options) == Places{0, 1, 2, 3});
  options.equalization = PruneEqualization::kArithmeticMean;
  CHECK(survivors(options) == Places{0, 1, 3});
  options.equalization = PruneEqualization::kGeometricMean;
  CHECK(survivors(options) == Places{0, 3});
  options.equalization = PruneEqualization::kIntersection;
  CHECK(survivors(options) == Places{0});

  options.min_filters = 2;
  CHECK(survivors(options) == Places{0, 4});
  options.granularity = 3;
  CHECK(survivors(options) == Places{0, 3, 4});
  options.granularity = 8;
  CHECK(survivors(options).size() == 6);

  // Times six over the L2 norm, the larger of a and b: 4.57, 3.29, 2.74, 2.92, 2.06, 0.73.
  CHECK(survivors({.threshold = 2.8,
                   .normalizer = PruneNormalizer::kL2,
                   .granularity = 1,
                   .min_filters = 1}) == Places{0, 1, 3});
}

TEST_CASE("--keep takes dead channels first, and then cuts where the arithmetic is") {
  const Graph graph{
      .shapes = {{1, 64, 64, 3}, {1, 3, 64, 64}, {1, 8, 64, 64}, {1, 8, 8, 8}, {1, 8, 8, 8}},
      .nodes = {{std::make_shared<Op>(), {0}, {1}},
                {conv("costly"), {1}, {2}},
                {conv("cheap"), {2}, {3}},
                {conv("out"), {3}, {4}}},
      .outputs = {{"out", 4}}};
  const ChannelMap map = trace_channels(graph, {});
  const std::vector<double> even(8, 1);
  const Kept kept = select_channels(map, {even, {9, 0, 2, 2, 2, 2, 2, 2}, even},
                                    {.keep = 0.55, .granularity = 1, .min_filters = 1});
  CHECK(kept_places(map.layers[0].outputs, kept).size() == 4);
  CHECK(kept_places(map.layers[1].outputs, kept) == Places{0, 2, 3, 4, 5, 6, 7});
}

TEST_CASE("--keep thins a chain of like layers evenly") {
  Graph graph{.shapes = {{1, 4, 4, 3}, {1, 256, 4, 4}},
              .nodes = {{std::make_shared<Op>(), {0}, {1}}}};
  for (int value = 1; value <= 6; ++value) {
    graph.shapes.push_back(graph.shapes.back());
    graph.nodes.push_back({conv(std::to_string(value)), {value}, {value + 1}});
  }
  graph.outputs = {{"out", 7}};
  const ChannelMap map = trace_channels(graph, {});
  const Kept kept =
      select_channels(map, FilterNorms(6, std::vector<double>(256, 1)), {.keep = 0.3});
  for (size_t layer = 0; layer < 5; ++layer) {
    CHECK(kept_places(map.layers[layer].outputs, kept).size() == Approx(120).margin(24));
  }
}

}  // namespace
}  // namespace maskwright::pruning
