#include <cmath>
#include <set>

#include <maskwright/core/error.h>
#include <maskwright/tests/support/files.h>
#include <maskwright/train/run/checkpoint_writer.h>
#include <maskwright/train/run/log/metrics_log.h>
#include <maskwright/train/run/run_state.h>

namespace maskwright {
namespace {

namespace fs = std::filesystem;

Checkpoint checkpoint_at(int64_t step) {
  Checkpoint checkpoint{.classes = {{{"1"}, "thing"}},
                        .weights = {{"w", Array::zeros(DType::kFloat32, {2})}},
                        .training_state = {{"m", Array::zeros(DType::kFloat32, {2})}}};
  store_state({.step = step}, checkpoint);
  return checkpoint;
}

std::string step_of(const fs::path& file) { return read_checkpoint(file).notes.at("step"); }

TEST_CASE("checkpoints are thinned, and only ours") {
  const testing::TemporaryFolder temporary;
  const RunFolder folder{temporary.path()};
  temporary.write("checkpoints/step-1-mine.safetensors", "a user's copy");
  CheckpointWriter writer(folder, 2, 0);
  for (int64_t step = 10; step <= 50; step += 10) {
    writer.start(checkpoint_at(step), step, step == 20);
    CHECK(writer.finish() == step);
  }
  CHECK(step_of(folder.last()) == "50");
  CHECK(step_of(folder.best()) == "20");
  CHECK(read_checkpoint(folder.best()).training_state.empty());
  std::set<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder.earlier())) {
    names.insert(entry.path().filename());
  }
  CHECK(names == std::set<std::string>{"step-00000030.safetensors", "step-00000040.safetensors",
                                       "step-1-mine.safetensors"});
  CHECK(step_of(folder.earlier() / "step-00000040.safetensors") == "40");
}

TEST_CASE("a best checkpoint that could not be written is made up for") {
  const testing::TemporaryFolder temporary;
  const RunFolder folder{temporary.path()};
  CheckpointWriter writer(folder, 0, 0);
  fs::create_directory(folder.best());
  writer.start(checkpoint_at(1), 1, true);
  CHECK_THROWS(writer.finish());
  fs::remove(folder.best());
  writer.start(checkpoint_at(2), 2, false);
  CHECK(writer.finish() == 2);
  CHECK(step_of(folder.best()) == "1");
}

TEST_CASE("a run killed between writing last and best gets its best back") {
  const testing::TemporaryFolder temporary;
  const RunFolder folder{temporary.path()};
  write_checkpoint(folder.best(), checkpoint_at(1));
  RunState state{.step = 2, .best_step = 2};
  mend_best(folder, checkpoint_at(2), state);
  CHECK(step_of(folder.best()) == "2");
}

TEST_CASE("a folder has one owner at a time") {
  const testing::TemporaryFolder folder;
  {
    const FolderLock lock(folder / "run");
    CHECK_THROWS_AS(FolderLock(folder / "run"), InputError);
  }
  const fs::path partial = folder.write("run/.last.safetensors.77.partial", "cut");
  CHECK_NOTHROW(FolderLock(folder / "run"));
  CHECK_FALSE(fs::exists(partial));
}

TEST_CASE("a new run does not overwrite a best checkpoint") {
  const testing::TemporaryFolder temporary;
  const RunFolder folder{temporary.path()};
  CHECK_FALSE(folder.read_last());
  write_checkpoint(folder.best(), checkpoint_at(1));
  CHECK_THROWS_AS(folder.read_last(), InputError);
}

TEST_CASE("the metrics of a killed run are cut back to its checkpoint") {
  const testing::TemporaryFolder temporary;
  const RunFolder folder{temporary.path()};
  temporary.write("metrics.jsonl", "{\"step\":1}\n{\"step\":2}\n{\"step\":3}\n{\"step\":1,\"lo");
  MetricsLog(folder, 2, false).add("train", 3, {{"loss", 0.5}});
  CHECK(read_file(folder.metrics()) == "{\"step\":1}\n{\"step\":2}\n{\"step\":3,\"loss\":0.5}\n");
}

TEST_CASE("scores pick the best step and count evaluations without a gain") {
  RunState state;
  for (const double score : {0.2, 0.5, 0.55, 0.55, std::nan(""), 0.3}) {
    ++state.step;
    state.add_score(score, 0.1);
  }
  Checkpoint checkpoint = checkpoint_at(0);
  store_state(state, checkpoint);
  state = stored_state(checkpoint, "last");
  CHECK(state.best_step == 4);
  CHECK(state.best_score == 0.55);
  CHECK(state.score_to_beat == 0.5);
  CHECK(state.evaluations_without_gain == 4);

  checkpoint.notes["run"] = "{\"version\": 1}";
  CHECK_THROWS_AS(stored_state(checkpoint, "last"), InputError);
}

}  // namespace
}  // namespace maskwright
