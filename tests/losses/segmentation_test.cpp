#include <ATen/ATen.h>

#include <maskwright/core/batch_layout.h>
#include <maskwright/core/ops/execution.h>
#include <maskwright/losses/segmentation.h>
#include <maskwright/tests/support/catch.h>

namespace maskwright {
namespace {

constexpr auto kBoth = SegmentationLoss::kCrossDiceSum;

Tensor random_logits(int64_t channels) {
  return (3 * at::randn({4, channels, 6, 10}))
      .contiguous(at::MemoryFormat::ChannelsLast)
      .requires_grad_();
}

Tensor random_labels(int64_t classes) {
  return at::randint(classes, {4, 6, 10}, at::kByte)
      .masked_fill(at::rand({4, 6, 10}) < 0.2, kIgnoreLabel);
}

Tensor gradient(const Tensor& loss, const Tensor& logits) {
  return torch::autograd::grad({loss}, {logits}, {}, true)[0];
}

void check_same(const Tensor& ours, const Tensor& expected, const Tensor& logits) {
  CHECK(ours.item<float>() == Approx(expected.item<float>()).epsilon(1e-5));
  CHECK(at::allclose(gradient(ours, logits), gradient(expected, logits), 1e-4, 1e-8));
}

Tensor textbook_dice(const Tensor& probabilities, const Tensor& labels, const Tensor& weights) {
  const Tensor counted = labels != kIgnoreLabel;
  Tensor mean = at::zeros({});
  for (int64_t k = 0; k < probabilities.size(1); ++k) {
    const Tensor p = probabilities.select(1, k).masked_select(counted);
    const Tensor t = (labels == k).masked_select(counted);
    mean = mean + weights[k] / weights.sum() * (2 * (p * t).sum() + 1) / (p.sum() + t.sum() + 1);
  }
  return 1 - mean;
}

TEST_CASE("segmentation losses match PyTorch with class weights and ignored pixels") {
  at::manual_seed(1);
  const int64_t classes = GENERATE(2, 5);
  const Tensor logits = random_logits(classes);
  const int64_t absent = GENERATE(0, 1);
  const Tensor labels = random_labels(classes - absent);
  const Tensor weights = at::rand({classes}) + 0.1;
  const Tensors losses = segmentation_losses(logits, labels, weights, kBoth);
  check_same(
      losses.at("cross_entropy"),
      at::cross_entropy_loss(logits, labels.to(at::kLong), weights, at::Reduction::Mean, 255),
      logits);
  check_same(losses.at("dice"), textbook_dice(logits.softmax(1), labels, weights), logits);

  for (const auto& [kind, name] : {std::pair{SegmentationLoss::kDice, "dice"},
                                   std::pair{SegmentationLoss::kCrossEntropy, "cross_entropy"}}) {
    const Tensors alone = segmentation_losses(logits, labels, weights, kind);
    CHECK(alone.size() == 1);
    CHECK(alone.at(name).equal(losses.at(name)));
  }
}

TEST_CASE("one channel of logits is a sigmoid") {
  at::manual_seed(2);
  const Tensor logits = random_logits(1);
  const Tensor labels = random_labels(2);
  const Tensor counted = labels != kIgnoreLabel;
  const Tensors losses = segmentation_losses(logits, labels, at::ones({2}), kBoth);
  check_same(losses.at("cross_entropy"),
             at::binary_cross_entropy_with_logits(logits.squeeze(1).masked_select(counted),
                                                  labels.masked_select(counted).to(at::kFloat)),
             logits);
  const Tensor p = logits.sigmoid();
  check_same(losses.at("dice"), textbook_dice(at::cat({1 - p, p}, 1), labels, at::ones({2})),
             logits);
}

TEST_CASE("segmentation distillation matches PyTorch's KL divergence") {
  at::manual_seed(3);
  const Tensor logits = random_logits(3);
  const Tensor teacher = random_logits(3).detach();
  const Tensor labels = random_labels(3);
  const Tensor divergence =
      at::kl_div((logits / 2).log_softmax(1), (teacher / 2).softmax(1), at::Reduction::None);
  check_same(segmentation_distillation(logits, teacher, labels),
             4 * divergence.sum(1).masked_select(labels != kIgnoreLabel).mean(), logits);
}

TEST_CASE("segmentation losses are fp32, and zero when every pixel is ignored") {
  const Tensor logits = (100 * random_logits(3).detach()).to(at::kBFloat16).requires_grad_();
  const Tensor labels = at::full({4, 6, 10}, kIgnoreLabel, at::kByte);
  Tensors losses = segmentation_losses(logits, labels, at::ones({3}), kBoth);
  losses["distill"] = segmentation_distillation(logits, -logits, labels);
  for (const auto& [name, loss] : losses) {
    CHECK(loss.scalar_type() == at::kFloat);
    CHECK(loss.item<float>() == Approx(0).margin(1e-6));
    CHECK(gradient(loss, logits).abs().max().item<float>() == 0);
  }
}

TEST_CASE("the segmentation losses of two ranks add up to those of the joined batch") {
  at::manual_seed(4);
  const Tensor logits = random_logits(3);
  const Tensor teacher = random_logits(3).detach();
  const Tensor labels = random_labels(3);
  const Tensor weights = at::rand({3}) + 0.1;
  const auto losses_of = [&](int64_t first, int64_t count) {
    const auto part = [&](const Tensor& x) { return x.narrow(0, first, count); };
    Tensors losses = segmentation_losses(part(logits), part(labels), weights, kBoth);
    losses["distill"] = segmentation_distillation(part(logits), part(teacher), part(labels));
    return losses;
  };
  // A rank first only notes what it would send; then its peer runs and receives that.
  const auto rank_losses = [&](int64_t first, int64_t count, int64_t peer_first) {
    std::vector<Tensor> sent;
    {
      const ExecutionScope peer(
          {.all_reduce = [&](const Tensor& x) { sent.push_back(x.clone()); }});
      losses_of(peer_first, 4 - count);
    }
    size_t next = 0;
    const ExecutionScope rank({.all_reduce = [&](const Tensor& x) { x.add_(sent.at(next++)); }});
    return losses_of(first, count);
  };
  const Tensors first = rank_losses(0, 1, 1);
  const Tensors second = rank_losses(1, 3, 0);
  for (const auto& [name, joined] : losses_of(0, 4)) {
    INFO(name);
    check_same(first.at(name) + second.at(name), joined, logits);
  }
}

}  // namespace
}  // namespace maskwright
