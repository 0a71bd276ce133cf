#include <ATen/ATen.h>

#include <maskwright/tasks/mask_rcnn/objective.h>
#include <maskwright/tests/train/slim.h>
#include <maskwright/train/stepper.h>

namespace maskwright {
namespace {

using testing::SlimBackbone;
using testing::SlimTask;

Tensor flat(const std::vector<Tensor>& tensors) {
  std::vector<Tensor> parts;
  for (const Tensor& tensor : tensors) parts.push_back(tensor.detach().flatten());
  return at::cat(parts);
}

Tensor weights_and_statistics(const Model& model) {
  return at::cat({flat(model.parameters()), flat(model.buffers())});
}

double relative_error(const Tensor& got, const Tensor& wanted) {
  return ((got - wanted).norm() / wanted.norm()).item<double>();
}

TEST_CASE("two ranks have the gradients and statistics of one process on the joined batch") {
  const std::string task = GENERATE("task=mask_rcnn", "task=unet");
  const std::string path = GENERATE("fast_path=true", "fast_path=false");
  const SlimTask slim({task, path});
  struct Outcome {
    Tensor gradients, statistics;
    size_t overlapped = 0;
  };
  const auto backward = [&](Model& model, const Ranks& ranks) {
    Group group(ranks, at::kCPU, 60);
    Execution execution{.fused = slim.spec.fast_path, .accumulate_in_place = true, .sync_bn = true};
    if (ranks.grouped) execution.all_reduce = [&](const Tensor& tensor) { group.sum(tensor); };
    const ExecutionScope scope(execution);
    model.train();
    const Optimizer optimizer(model, slim.spec.train, false);
    const Arrays batch =
        slim.batch({.batch_size = 4 / ranks.size, .rank = ranks.rank, .ranks = ranks.size});
    Tensor total = at::zeros({});
    Tensors inputs = to_tensors(batch);
    inputs[kLossGradient] = at::ones({});
    for (const auto& [name, loss] : make_objective(model)(inputs)) total = total + loss;
    const size_t overlapped = Reducer(optimizer, group, /*bucket_bytes=*/2048).backward(total);
    return Outcome{optimizer.gradients(), flat(model.buffers()), overlapped};
  };

  const std::array models{slim.model(), slim.model(), slim.model()};
  const Outcome alone = backward(*models[2], {});
  std::vector<std::future<Outcome>> pair;
  for (const int rank : {0, 1}) {
    const Ranks ranks{
        .grouped = true, .rank = rank, .size = 2, .meeting_file = slim.folder / "ranks"};
    pair.push_back(std::async(std::launch::async, backward, std::ref(*models[rank]), ranks));
  }
  const std::array outcomes{pair[0].get(), pair[1].get()};
  CHECK(outcomes[0].gradients.equal(outcomes[1].gradients));
  // Among UNet's many pixels, rounding flips a few ReLUs after BatchNorm: up to 0.005 by the seed.
  CHECK(relative_error(outcomes[0].gradients, alone.gradients) <
        (task == "task=unet" ? 0.02 : 1e-4));
  CHECK(relative_error(outcomes[0].statistics, alone.statistics) < 1e-5);
  CHECK(outcomes[0].overlapped > 3);
}

TEST_CASE("an accumulated step is the mean of its batches' steps") {
  const std::vector<std::string> plain{"train.optimizer=sgd", "train.clip_norm=0"};
  SlimTask slim(plain);
  const std::array batches{slim.batch(), slim.batch({.first_batch = 1})};
  const Tensor start = flat(slim.model()->parameters());
  Tensor mean_change = at::zeros_like(start);
  double mean_loss = 0;
  for (const Arrays& batch : batches) {
    const auto model = slim.model();
    mean_loss += Stepper(*model).step(batch, 0.1).get().loss / 2;
    mean_change += (flat(model->parameters()) - start) / 2;
  }

  slim.spec.train.accumulate = 2;
  const auto model = slim.model();
  Stepper stepper(*model);
  stepper.accumulate(batches[0]);
  CHECK(flat(model->parameters()).equal(start));
  CHECK(stepper.step(batches[1], 0.1).get().loss == Approx(mean_loss));
  CHECK(relative_error(flat(model->parameters()) - start, mean_change) < 1e-4);
}

TEST_CASE("a batch that is not finite never reaches weights or statistics") {
  const SlimTask slim({"train.accumulate=2"});
  const Arrays batch = slim.batch();
  const auto model = slim.model();
  const Tensor before = weights_and_statistics(*model);
  Stepper stepper(*model);
  SlimBackbone::tamper = [](const Tensor& map) { return map * NAN; };
  stepper.accumulate(batch);
  SlimBackbone::tamper = nullptr;
  CHECK(stepper.step(batch, 0.1).get().skipped);
  CHECK(weights_and_statistics(*model).equal(before));

  stepper.accumulate(batch);
  CHECK_FALSE(stepper.step(batch, 0.1).get().skipped);
  CHECK(weights_and_statistics(*model).isfinite().all().item<bool>());
  CHECK_FALSE(weights_and_statistics(*model).equal(before));
}

TEST_CASE("a rehearsal leaves no trace") {
  const SlimTask slim;
  const std::array models{slim.model(), slim.model()};
  Stepper plain(*models[0]);
  Stepper rehearsed(*models[1]);
  rehearsed.rehearse(Loader(slim.spec, slim.data, {}).largest_batch().arrays);
  plain.step(slim.batch(), 0.01);
  rehearsed.step(slim.batch(), 0.01);
  CHECK(weights_and_statistics(*models[0]).equal(weights_and_statistics(*models[1])));
}

}  // namespace
}  // namespace maskwright
