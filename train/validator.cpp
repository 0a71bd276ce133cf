#include <ATen/ATen.h>
#include <nlohmann/json.hpp>

#include <maskwright/core/io/json_writer.h>
#include <maskwright/core/log.h>
#include <maskwright/core/ops/device.h>
#include <maskwright/data/loader.h>
#include <maskwright/eval/evaluate.h>
#include <maskwright/eval/report/contact_sheet.h>
#include <maskwright/eval/report/report.h>
#include <maskwright/eval/share.h>
#include <maskwright/models/shared_predictor.h>
#include <maskwright/train/objective.h>
#include <maskwright/train/snapshot.h>
#include <maskwright/train/validator.h>

namespace maskwright {
namespace {

constexpr int64_t kLossBatches = 8;  // The validation loss is that of the first so many batches.
constexpr int64_t kImagesWithoutVal = 16;
constexpr double kReviewShare = 0.02;  // Of a run's time.
constexpr double kMostReviewSeconds = 120;
constexpr double kFewestReviewed = 4;

}  // namespace

void Validator::copy_weights(const Model& model, const Optimizer& optimizer) {
  if (!copy_) {
    Checkpoint checkpoint = to_checkpoint(model);
    checkpoint.spec.device = model.device().str();  // This rank's GPU, not the first one.
    if (!plan_.val_set) checkpoint.spec.evaluate.max_images = kImagesWithoutVal;
    const std::shared_ptr<Model> copy = load_model(checkpoint);
    copy->to(model.device());
    copy_ = copy;
  }
  assign_weights(*copy_, scored_weights(model, optimizer));
}

double Validator::mean_loss() {
  const at::Device device = copy_->device();
  const ExecutionScope scope(execution_for(plan_.spec, device));
  const Objective objective = make_objective(*copy_, nullptr, plan_.change_losses);
  const int batch_size = *plan_.spec.evaluate.batch_size;
  Loader loader(plan_.spec, dataset(),
                {.batch_size = batch_size, .augment = false, .cache_bytes = 0});
  const int64_t batches = std::clamp<int64_t>(loader.epoch_size() / batch_size, 1, kLossBatches);
  Tensor total = at::zeros({}, at::TensorOptions(device));
  for (int64_t i = 0; i < batches; ++i) {
    Tensors batch = to_tensors(loader.next().arrays);
    for (auto& [name, tensor] : batch) tensor = tensor.to(device);
    for (const auto& [name, loss] : objective(batch)) total = total + loss;
  }
  return total.item<double>() / static_cast<double>(batches);
}

std::optional<std::map<std::string, double>> Validator::score(const Model& model,
                                                              const Optimizer& optimizer) {
  const at::NoGradGuard no_gradients;
  const Ranks& ranks = group_.ranks();
  // Whether `work` succeeded on every rank.
  const auto succeeds = [&](const std::function<void()>& work) {
    std::string fault;
    try {
      work();
    } catch (const std::exception& error) {
      if (dynamic_cast<const InputError*>(&error) == nullptr && !is_out_of_memory(error)) throw;
      fault = is_out_of_memory(error)
                  ? "there is too little memory for it; lower evaluate.batch_size"
                  : error.what();
    }
    for (const std::string& message : group_.gather(fault)) {
      if (message.empty()) continue;
      if (ranks.rank == 0) log_warning("step {} is not scored: {}", plan_.state.step, message);
      return false;
    }
    return true;
  };
  if (!succeeds([&] { copy_weights(model, optimizer); })) return std::nullopt;
  // Statistics that are not synchronized differ between ranks, and rank 0's are the ones saved.
  for (const Tensor& buffer : copy_->buffers()) {
    if (ranks.rank > 0) buffer.zero_();
    group_.sum(buffer);
  }
  std::string share;
  const auto predict = [&] {
    std::unique_ptr<Predictor> predictor =
        share_as_predictor(copy_, *plan_.spec.evaluate.batch_size);
    share = evaluate_share(*predictor, dataset(), ranks.rank, ranks.size);
    if (ranks.rank == 0 && is_finished(plan_)) last_predictor_ = std::move(predictor);
  };
  if (!succeeds(predict)) return std::nullopt;
  const std::vector<std::string> shares = group_.gather(share);

  std::map<std::string, double> figures;
  const auto conclude = [&] {
    if (ranks.rank > 0) return;
    evaluation_ = merge_shares(shares, dataset());
    figures.insert(evaluation_.figures.begin(), evaluation_.figures.end());
    if (plan_.val_set) figures["val_loss"] = mean_loss();
    std::erase_if(figures, [](const auto& figure) { return !std::isfinite(figure.second); });
  };
  if (!succeeds(conclude)) return std::nullopt;
  return nlohmann::json::parse(group_.gather(json_text(figures, kCompactJson)).front())
      .get<std::map<std::string, double>>();
}

cv::Mat Validator::draw_predictions() const { return prediction_sheet(evaluation_, dataset()); }

std::optional<LabelReview> Validator::review(double run_seconds) {
  if (!is_finished(plan_)) return std::nullopt;
  const int ranks = group_.ranks().size;
  double seconds = std::min(kReviewShare * run_seconds, kMostReviewSeconds);
  if (ranks > 1) seconds = std::min(seconds, plan_.spec.train.peer_timeout / 4.0);  // They wait.
  const double pace = static_cast<double>(evaluation_.images) / ranks / evaluation_.seconds;
  try {
    const at::NoGradGuard no_gradients;
    std::unique_ptr<Predictor> predictor = std::move(last_predictor_);
    if (!predictor) predictor = share_as_predictor(copy_, *plan_.spec.evaluate.batch_size);
    // A batch that is not full takes as long as one that is.
    const double fewest = std::max<double>(kFewestReviewed, predictor->batch_size());
    return review_labels(*predictor, plan_.train_set,
                         static_cast<size_t>(std::max(fewest, seconds * pace)));
  } catch (const std::exception& error) {
    log_warning("the training labels were not ranked: {}", cause_of(error));
    return std::nullopt;
  }
}

void Validator::write_report(double run_seconds) {
  const std::optional<LabelReview> reviewed = review(run_seconds);
  const std::string run = std::filesystem::weakly_canonical(plan_.folder.path).filename();
  const std::string title = fmt::format("{}, step {}{}", run, plan_.state.step,
                                        plan_.val_set ? "" : ", on training images");
  try {
    maskwright::write_report(plan_.folder.report(), evaluation_, dataset(),
                             {.title = title,
                              .metrics = plan_.folder.metrics(),
                              .review = reviewed ? &*reviewed : nullptr});
  } catch (const std::exception& error) {
    log_warning("the report was not written: {}", cause_of(error));
  }
}

}  // namespace maskwright
