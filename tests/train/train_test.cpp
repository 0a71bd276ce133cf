#include <ATen/ATen.h>
#include <malloc.h>

#include <csignal>

#include <maskwright/core/error.h>
#include <maskwright/tests/train/slim.h>
#include <maskwright/train/train.h>

namespace maskwright {
namespace {

using testing::SlimBackbone;
using testing::SlimTask;

TEST_CASE("a callback sees each checkpoint once it is on the disk, and may stop the run") {
  const SlimTask slim({"train.steps=6", "train.checkpoint_every=2", "train.log_every=1"});
  std::vector<int64_t> saved;
  TrainOptions options{.run_dir = slim.folder / "run"};
  options.callback = [&](const Progress& progress) {
    if (progress.kind == Progress::Kind::kCheckpoint) {
      CHECK(read_checkpoint(progress.checkpoint).notes.at("step") == std::to_string(progress.step));
      saved.push_back(progress.step);
    }
    return progress.kind != Progress::Kind::kTraining || progress.step != 3;
  };
  const TrainResult stopped = train(slim.spec, options);
  CHECK_FALSE(stopped.finished);
  CHECK(stopped.step == 3);

  const TrainResult finished = train(slim.spec, options);
  CHECK(finished.finished);
  CHECK(finished.figures.contains("mask_AP"));
  CHECK(saved == std::vector<int64_t>{2, 3, 4, 6});
}

volatile std::sig_atomic_t host_signals = 0;

TEST_CASE("a host program can keep its signals") {
  const SlimTask slim({"train.steps=4", "train.log_every=1"});
  const auto earlier = std::signal(SIGTERM, [](int) { host_signals = 1; });
  // The signal that stopped the first run must not stop the second.
  for (const bool handled : {true, false}) {
    host_signals = 0;
    TrainOptions options{.run_dir = slim.folder / std::to_string(handled),
                         .handle_signals = handled};
    options.callback = [](const Progress& progress) {
      if (progress.kind == Progress::Kind::kTraining && progress.step == 1) std::raise(SIGTERM);
      return true;
    };
    CHECK(train(slim.spec, options).finished == !handled);
    CHECK((host_signals == 0) == handled);
  }
  std::signal(SIGTERM, earlier);
}

TEST_CASE("a host program can decline to be started again") {
  const SlimTask slim({"train.steps=1"});
  TrainOptions options{.run_dir = slim.folder / "run", .gpus = 2, .start_ranks = false};
  CHECK_THROWS_WITH(train(slim.spec, options), Mentions("use a launcher"));
  CHECK_FALSE(std::filesystem::exists(options.run_dir));
  options.gpus = 1;
  CHECK(train(slim.spec, options).finished);
}

TEST_CASE("faults of the model are told with their cure") {
  const SlimTask slim({"train.steps=9", "train.max_bad_steps=3"});
  const TrainOptions options{.run_dir = slim.folder / "run"};
  SECTION("a tensor that no block made") {
    SlimBackbone::tamper = [](const Tensor& map) { return map.tanh(); };
    CHECK_THROWS_AS(train(slim.spec, options), InputError);
  }
  SECTION("too little memory") {
    SlimBackbone::tamper = [](const Tensor& map) {
      TORCH_CHECK_WITH(OutOfMemoryError, !map.requires_grad(), "CUDA out of memory");
      return map;
    };
    CHECK_THROWS_WITH(train(slim.spec, options), Mentions("Lower train.batch_size (now 2"));
  }
  SECTION("a run of losses that are not finite") {
    SlimBackbone::tamper = [](const Tensor& map) { return map.requires_grad() ? map * NAN : map; };
    CHECK_THROWS_WITH(train(slim.spec, options),
                      Mentions("3 steps in a row") && Mentions("nan") && Mentions(".png"));
  }
  CHECK_FALSE(std::filesystem::exists(options.run_dir / "last.safetensors"));
}

TEST_CASE("memory is flat over thousands of steps") {
  const SlimTask slim({"train.steps=2000", "train.batch_size=1", "train.evaluate_every=500",
                       "train.checkpoint_every=250", "train.log_every=10"});
  // The least of each stretch, which leaves out prefetched batches and checkpoints on their way.
  std::map<int64_t, size_t> bytes;
  TrainOptions options{.run_dir = slim.folder / "run"};
  options.callback = [&](const Progress& progress) {
    const struct mallinfo2 heap = mallinfo2();
    size_t& least = bytes.try_emplace(progress.step / 400, SIZE_MAX).first->second;
    least = std::min(least, heap.uordblks + heap.hblkhd);
    return true;
  };
  train(slim.spec, options);
  CAPTURE(bytes[2], bytes[4]);
  CHECK(bytes[4] < bytes[2] + 200'000);
}

}  // namespace
}  // namespace maskwright
