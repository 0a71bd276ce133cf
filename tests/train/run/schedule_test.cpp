#include <maskwright/tests/support/catch.h>
#include <maskwright/train/run/schedule.h>

namespace maskwright {
namespace {

TEST_CASE("schedules give the rates that their keys describe") {
  TrainSpec spec{.steps = 900, .learning_rate = 2};
  SECTION("cosine") {
    spec.final_level = 0.1;
    CHECK(learning_rate_at(spec, 0) == 2);
    CHECK(learning_rate_at(spec, 450) == Approx(1.1));
    spec.decay_period = 100;
    CHECK(learning_rate_at(spec, 450) == Approx(0.2));
  }
  SECTION("steps") {
    spec.schedule = ScheduleKind::kStep;
    CHECK(learning_rate_at(spec, 599) == 2);
    CHECK(learning_rate_at(spec, 600) == Approx(0.2));
    CHECK(learning_rate_at(spec, 800) == Approx(0.02));
    spec.decay_steps = {10, 20};
    spec.decay_levels = {0.5, 0.25};
    CHECK(learning_rate_at(spec, 19) == 1);
    CHECK(learning_rate_at(spec, 20) == 0.5);
  }
  SECTION("exponential") {
    spec.schedule = ScheduleKind::kExponential;
    spec.decay_period = 100;
    spec.decay_rate = 0.5;
    CHECK(learning_rate_at(spec, 299) == 0.5);
  }
  SECTION("warm-up") {
    spec.schedule = ScheduleKind::kConstant;
    spec.warmup_steps = 10;
    CHECK(learning_rate_at(spec, 0) == Approx(0.2));
    CHECK(learning_rate_at(spec, 10) == 2);
    spec.warmup_learning_rate = 1;
    CHECK(learning_rate_at(spec, 0) == 1);
    CHECK(learning_rate_at(spec, 5) == 1.5);
  }
}

}  // namespace
}  // namespace maskwright
