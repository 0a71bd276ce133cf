#include <fmt/ranges.h>

#include <algorithm>

#include <maskwright/core/log.h>
#include <maskwright/core/spec/differences.h>
#include <maskwright/core/text.h>
#include <maskwright/data/pixel_defaults.h>
#include <maskwright/data/sets/sources.h>
#include <maskwright/eval/evaluation.h>
#include <maskwright/eval/task_scoring.h>
#include <maskwright/train/run/inherit.h>
#include <maskwright/train/run/plan.h>
#include <maskwright/train/run/start.h>

namespace maskwright {
namespace {

/// Prints the new values under a heading, or nothing if there are none.
void log_choices(const std::string& heading, std::vector<Difference> choices) {
  std::erase_if(choices, [](const Difference& choice) {
    return choice.key == "data.trained_scale" ||
           (choice.key == "data.pixel_range" && choice.new_value == "[]");
  });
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
    refuse("train.early_stop.patience needs data.val or data.split to score");
  }
  std::vector<std::string> names = task<TaskScoring>(spec).figure_names(spec);
  names.insert(names.begin(), "val_loss");
  if (std::ranges::find(names, metric_name(spec)) == names.end()) {
    refuse("train.metric is {}, which is not among this model's figures ({})", metric_name(spec),
           fmt::join(names, ", "));
  }
}

/// Returns which images went where, if the data is split.
SplitHistory load_training_data(Plan& plan, const Spec& spec, const SplitHistory& history) {
  if (is_given(spec.data.val) && spec.data.split > 0)
    log_warning("data.split has no effect beside data.val; `data.val=` drops that");
  SplitSets sets = load_train_sets(spec, history);
  plan.train_set = std::move(sets.train);
  plan.val_set = std::move(sets.val);
  if (plan.val_set) {
    log_info("{} of {} are held out to score with", plan.val_set->images.size(),
             count_of(std::ssize(sets.held), "image"));
  }
  return std::move(sets.record);
}

void load_validation_data(Plan& plan) {
  const Spec& spec = plan.spec;
  validate(spec);
  if (!is_given(spec.data.val)) return;
  plan.val_set = load_dataset(spec, spec.data.val,
                              {.classes = plan.train_set.classes, .refuse_new_classes = true});
}

void plan_new_run(Plan& plan, const Spec& given, const Machine& machine) {
  Start start = start_of(given, machine, /*may_download=*/true);
  SplitHistory split = load_training_data(plan, start.spec, start.history);
  inherit_for_data(start, plan.train_set);
  const Spec& spec = start.spec;
  log_choices(start.pretrained ? "from " + given.model.pretrained : "from the preset",
              differences(given, spec));

  plan.spec = choose_for_data(start, plan.train_set, machine);
  load_validation_data(plan);
  raise_limits(plan.spec, given, plan.train_set);
  if (plan.val_set) raise_limits(plan.spec, given, *plan.val_set);
  log_choices("chosen for this data", differences(spec, plan.spec));
  if (DataSpec& data = plan.spec.data; is_split(data)) {
    data.split_seed = data.split_seed.value_or(spec.seed);
    if (data.held_out.empty()) data.held_out = std::move(split.held_out);
    plan.state.trained = std::move(split.trained);
  }

  for (const Difference& taken : differences(given, spec)) plan.state.inherited.insert(taken.key);
  for (const Difference& chosen : differences(spec, plan.spec)) {
    if (chosen.old_value != "auto") plan.state.inherited.insert(chosen.key);
  }
  plan.state.train_data = fingerprints_of(plan.train_set);
}

void plan_resumed_run(Plan& plan, const Spec& given, const Machine& machine) {
  const Spec& saved = plan.resumed->checkpoint.spec;
  plan.state = stored_state(plan.resumed->checkpoint, plan.resumed->file);
  Spec spec = inherit_choices(given, saved, plan.state.inherited);
  // What the first start left as it was, such as a limit, stays so.
  spec.named_keys.insert(saved.named_keys.begin(), saved.named_keys.end());
  check_same_run(saved, spec, plan.folder.path);
  load_training_data(plan, spec, {});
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
  plan.spec = fill_autos(spec, plan.train_set, machine);
  // A run of release 0.1 has neither, and goes on reading images as it did.
  if (!saved.data.pixel_range) plan.spec.data.pixel_range.reset();
  if (!saved.data.trained_scale) {
    plan.spec.data.trained_scale.reset();
    // There the key had no effect on objects.
    if (task<TaskTraits>(spec).finds_objects) plan.spec.data.augment.rotation = 0;
  }
  log_choices("changed since the last start", differences(saved, plan.spec));
  load_validation_data(plan);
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
  folder.check_files(spec);
  plan.steps_per_epoch = steps_per_epoch(spec, plan.train_set, machine.ranks);
  check_metric(plan);
  Faults faults;
  task<TaskData>(spec).check_limits(spec, plan.train_set, /*scored=*/false, faults);
  if (plan.val_set) {
    check_channels(spec, *plan.val_set, faults);
    task<TaskData>(spec).check_limits(spec, *plan.val_set, /*scored=*/true, faults);
  }
  faults.log_warnings();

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
