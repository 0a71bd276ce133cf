#include <fmt/ranges.h>

#include <algorithm>

#include <maskwright/core/hub/hub.h>
#include <maskwright/core/log.h>
#include <maskwright/core/spec/differences.h>
#include <maskwright/core/text.h>
#include <maskwright/eval/evaluation.h>
#include <maskwright/eval/task_scoring.h>
#include <maskwright/train/run/inherit.h>
#include <maskwright/train/run/plan.h>

namespace maskwright {
namespace {

/// What `model.pretrained` names, if that is a checkpoint of ours.
std::optional<Checkpoint> pretrained_checkpoint(const ModelSpec& model) {
  if (model.pretrained == "none" || model.pretrained == "imagenet") return std::nullopt;
  const std::filesystem::path file = find_weights(model.pretrained);
  if (!is_checkpoint(file)) return std::nullopt;
  return read_checkpoint(file);
}

/// Prints the new values under a heading, or nothing if there are none.
void log_choices(const std::string& heading, const std::vector<Difference>& choices) {
  if (choices.empty()) return;
  std::string text = printable(heading) + ":";
  for (const Difference& choice : choices) {
    text += fmt::format("\n  {:<28} {}", choice.key, printable(choice.new_value));
  }
  log_table(text);
}

void check_metric(const Plan& plan) {
  const Spec& spec = plan.spec;
  if (spec.train.early_stop.patience > 0 && !plan.val_set) {
    refuse("train.early_stop.patience needs data.val to score");
  }
  std::vector<std::string> names = task<TaskScoring>(spec).figure_names(spec);
  names.insert(names.begin(), "val_loss");
  if (std::ranges::find(names, metric_name(spec)) == names.end()) {
    refuse("train.metric is {}, which is not among this model's figures ({})", metric_name(spec),
           fmt::join(names, ", "));
  }
}

void plan_new_run(Plan& plan, const Spec& given, const Machine& machine) {
  const std::optional<Checkpoint> pretrained = pretrained_checkpoint(given.model);
  Spec spec = pretrained ? inherit_architecture(given, *pretrained) : given;
  plan.train_set = load_dataset(spec, spec.data.train, {.training = true});
  // With the same classes this is a retraining, as after pruning, and not a new problem.
  if (pretrained && !spec.data.image_size && pretrained->classes == plan.train_set.classes) {
    spec.data.image_size = pretrained->spec.data.image_size;
  }
  const std::vector<Difference> inherited = differences(given, spec);
  log_choices("from " + given.model.pretrained, inherited);
  for (const Difference& difference : inherited) plan.state.inherited.insert(difference.key);

  plan.spec = with_defaults(spec, plan.train_set, machine);
  log_choices("chosen for this data", differences(spec, plan.spec));
  plan.state.train_data = fingerprints_of(plan.train_set);
}

void plan_resumed_run(Plan& plan, const Spec& given, const Machine& machine) {
  const Spec& saved = plan.resumed->checkpoint.spec;
  plan.state = stored_state(plan.resumed->checkpoint, plan.resumed->file);
  const Spec spec = inherit_choices(given, saved, plan.state.inherited);
  check_same_run(saved, spec, plan.folder.path);
  plan.train_set = load_dataset(spec, spec.data.train, {.training = true});
  const Fingerprints before = std::exchange(plan.state.train_data, fingerprints_of(plan.train_set));
  if (before.labels == 0) {
    log_info("release 0.1 saved this run, so only its names and counts of objects can be compared");
  }
  if (!plan.state.train_data.matches(before)) {
    refuse(
        "{}: its images, labels or classes are not those that the run in {} trained on; train "
        "into another folder, with model.pretrained={}",
        plan.train_set.name, plan.folder.path.string(), plan.resumed->file.string());
  }
  plan.spec = with_defaults(spec, plan.train_set, machine);
  log_choices("changed since the last start", differences(saved, plan.spec));
}

}  // namespace

Plan make_plan(const Spec& given, const RunFolder& folder, const Machine& machine) {
  validate(given);
  if (!is_given(given.data.train)) refuse("data.train is not set, so there is nothing to train on");
  Plan plan{.folder = folder, .resumed = folder.read_last()};
  if (plan.resumed) {
    plan_resumed_run(plan, given, machine);
  } else {
    plan_new_run(plan, given, machine);
  }
  const Spec& spec = plan.spec;
  validate(spec);
  folder.check_files(spec);
  plan.steps_per_epoch = steps_per_epoch(spec, plan.train_set, machine.ranks);
  if (is_given(spec.data.val)) {
    plan.val_set = load_dataset(spec, spec.data.val, {.classes = plan.train_set.classes});
  }
  check_metric(plan);

  const Fingerprints before = std::exchange(
      plan.state.val_data, plan.val_set ? fingerprints_of(*plan.val_set) : Fingerprints());
  if (!plan.state.val_data.matches(before) && plan.state.best_score) {
    log_warning("data.val has changed, so the next checkpoint will replace the best one");
    plan.state.best_score = plan.state.score_to_beat = std::nullopt;
    plan.state.evaluations_without_gain = 0;
  }
  return plan;
}

bool is_finished(const Plan& plan) {
  const int patience = plan.spec.train.early_stop.patience;
  return plan.state.step >= *plan.spec.train.steps ||
         (patience > 0 && plan.state.evaluations_without_gain >= patience);
}

std::string metric_name(const Spec& spec) {
  if (!spec.train.metric.empty()) return spec.train.metric;
  return task<TaskScoring>(spec).main_figure(spec);
}

}  // namespace maskwright
