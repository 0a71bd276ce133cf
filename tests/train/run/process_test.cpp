#include <cstdlib>

#include <maskwright/core/error.h>
#include <maskwright/tests/support/catch.h>
#include <maskwright/train/run/ranks.h>
#include <maskwright/train/run/signals.h>

namespace maskwright {
namespace {

Ranks ranks_with(const std::map<std::string, std::string>& variables) {
  const std::shared_ptr<void> unset(nullptr, [&](void*) {
    for (const auto& [name, value] : variables) unsetenv(name.c_str());
  });
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  return ranks_from_environment();
}

TEST_CASE("ranks come from a launcher's variables") {
  CHECK_FALSE(ranks_with({}).grouped);
  CHECK_FALSE(ranks_with({{"SLURM_NTASKS", "8"}, {"SLURM_PROCID", "0"}}).grouped);
  CHECK(ranks_with({{"WORLD_SIZE", "1"}}).grouped);

  const Ranks slurm = ranks_with({{"SLURM_STEP_NUM_TASKS", "8"},
                                  {"SLURM_PROCID", "5"},
                                  {"SLURM_LOCALID", "1"},
                                  {"SLURM_STEP_TASKS_PER_NODE", "4(x2)"},
                                  {"SLURM_STEP_NODELIST", "gpu[07-08]"}});
  CHECK(std::array{slurm.size, slurm.rank, slurm.local_rank, slurm.local_size} ==
        std::array{8, 5, 1, 4});
  CHECK(slurm.host == "gpu07");

  CHECK_THROWS_AS(ranks_with({{"WORLD_SIZE", "2"}}), InputError);
  CHECK_THROWS_AS(ranks_with({{"WORLD_SIZE", "two"}}), InputError);
  CHECK_THROWS_AS(ranks_with({{"WORLD_SIZE", "1"}, {"RANK", "1"}}), InputError);
}

TEST_CASE("the first host of a Slurm list") {
  CHECK(first_host("head") == "head");
  CHECK(first_host("a-1,b[2-3]") == "a-1");
  CHECK(first_host("n[009,011-013],x") == "n009");
  CHECK(first_host("rack[2-3]-node[04]") == "rack2-node04");
}

volatile std::sig_atomic_t outer_calls = 0;

TEST_CASE("signals ask to stop, and then go back to their owner") {
  const int number = GENERATE(SIGINT, SIGTERM);
  outer_calls = 0;
  const auto earlier = std::signal(number, [](int) { outer_calls = 1; });
  {
    const StopSignals signals;
    CHECK_FALSE(StopSignals::received());
    std::raise(number);
    CHECK(StopSignals::received());
    CHECK(outer_calls == 0);
  }
  std::raise(number);
  CHECK(outer_calls == 1);
  std::signal(number, earlier);
}

}  // namespace
}  // namespace maskwright
