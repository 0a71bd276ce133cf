#include <cmath>
#include <random>

#include <maskwright/core/onnx/builder.h>
#include <maskwright/core/onnx/rules.h>
#include <maskwright/export/export.h>
#include <maskwright/export/onnx/histogram.h>
#include <maskwright/export/onnx/task_export.h>
#include <maskwright/tests/support/catch.h>

namespace maskwright::exporting {
namespace {

using Catch::Matchers::Contains;

TEST_CASE("a graph that TensorRT would refuse is caught") {
  Builder b(17);
  const Value x = b.input("x", {1, 4000});
  std::string rule;
  SECTION("an operator") {
    b.op(rule = GENERATE("If", "Loop", "NonZero", "BatchNormalization"), {x});
  }
  SECTION("a large TopK") {
    b.op("TopK", {x, b.ints({3840})});
    rule = "under 3840";
  }
  SECTION("adaptive RoiAlign") {
    b.op("RoiAlign", {x, x, x}, {{"sampling_ratio", int64_t{0}}});
    rule = "sampling ratio";
  }
  SECTION("a zero point") {
    b.op("QuantizeLinear", {x, b.scalar(1), b.constant(Type::kInt8, {}, "\1")});
    rule = "zero points";
  }
  SECTION("NMS used at its own length") {
    b.gather(x, b.op("NonMaxSuppression", {x, x}));
    rule = "fixed size";
  }
  const auto broken = broken_rules(b.model());
  REQUIRE(broken.size() == 1);
  CHECK_THAT(broken[0], Contains(rule));
}

TEST_CASE("a spec that passes a limit is named") {
  Spec spec;
  CHECK(task<TaskExport>(spec).limits_passed(spec).empty());
  spec.model.rpn.train_pre_nms_top_k = 12000;  // Training's counts are not exported.
  spec.model.rpn.test_pre_nms_top_k = 6000;
  const auto passed = task<TaskExport>(spec).limits_passed(spec);
  REQUIRE(passed.size() == 1);
  CHECK_THAT(passed[0], Contains("model.rpn.test_pre_nms_top_k is 6000") && Contains("3840"));
}

TEST_CASE("a range covers the bulk of the numbers and clips a lone outlier") {
  std::mt19937 random(5);
  std::uniform_real_distribution<float> uniform(-3, 3);
  std::vector<float> numbers(4'000'000);
  for (float& x : numbers) x = uniform(random);

  Histogram histogram;
  CHECK(histogram.best_range() == 0);
  histogram.add(numbers);
  CHECK(histogram.best_range() == Approx(3).epsilon(0.04));
  histogram.add(std::array{30.0F});
  CHECK(histogram.best_range() > 2.9);
  CHECK(histogram.best_range() < 12);
}

}  // namespace
}  // namespace maskwright::exporting
