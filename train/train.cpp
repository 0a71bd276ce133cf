#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <c10/util/ScopeExit.h>

#include <maskwright/export/onnx/lower.h>
#include <maskwright/export/onnx/task_export.h>
#include <maskwright/models/weights/freeze.h>
#ifdef MASKWRIGHT_CUDA
#include <ATen/cuda/CUDAContextLight.h>
#endif

#include <cstdlib>

#include <maskwright/core/io/files.h>
#include <maskwright/core/log.h>
#include <maskwright/core/ops/device.h>
#include <maskwright/core/ops/settings.h>
#include <maskwright/models/recorder.h>
#include <maskwright/train/loop.h>
#include <maskwright/train/precision.h>
#include <maskwright/train/run/checkpoint_writer.h>
#include <maskwright/train/snapshot.h>
#include <maskwright/train/train.h>

namespace maskwright {
namespace {

/// The spec's device, or with several ranks this rank's own GPU.
at::Device open_rank_device(const std::string& name, const Ranks& ranks) {
  const auto gpus = static_cast<int>(at::getNumGPUs());
  if (ranks.size == 1 || name == "cpu" || gpus == 0) return open_device(name);
  // A scheduler may show each rank only its own GPU.
  if (gpus == 1 && ranks.meeting_file.empty()) return open_device(name);
  if (name != "auto" && name != "cuda") {
    refuse("device is {}, but each rank needs its own GPU; pick them with CUDA_VISIBLE_DEVICES",
           name);
  }
  const int wanted = std::max(ranks.local_size, ranks.local_rank + 1);
  if (wanted > gpus) refuse("{} ranks need a GPU each, but this machine has {}", wanted, gpus);
  return open_device(fmt::format("cuda:{}", ranks.local_rank));
}

int64_t gpu_memory([[maybe_unused]] at::Device device) {
#ifdef MASKWRIGHT_CUDA
  if (device.is_cuda()) {
    return static_cast<int64_t>(at::cuda::getDeviceProperties(device.index())->totalGlobalMem);
  }
#endif
  return 0;
}

/// Does `work` on every rank. If one finds a fault in the user's input, all refuse with its words.
void together(Group& group, const std::function<void()>& work) {
  std::string fault;
  try {
    work();
  } catch (const InputError& error) {
    fault = error.what();
  }
  for (const std::string& message : group.gather(fault)) {
    if (!message.empty()) throw InputError(message);
  }
}

void check_ranks_agree(const Plan& plan, Group& group) {
  const std::vector<std::string> views = group.gather(fmt::format(
      "step {} of {}, batch size {}, data {:x}", plan.state.step, *plan.spec.train.steps,
      *plan.spec.train.batch_size, plan.state.train_data.outline ^ plan.state.train_data.labels));
  for (size_t rank = 1; rank < views.size(); ++rank) {
    if (views[rank] == views[0]) continue;
    refuse("rank {} is at {}, but rank 0 at {}; all ranks need the same spec, data and run folder",
           rank, views[rank], views[0]);
  }
}

std::shared_ptr<Model> make_model(const Plan& plan) {
  if (plan.resumed) return restore_model(plan.resumed->checkpoint, plan.spec);
  std::shared_ptr<Model> model = build_model(plan.spec, plan.train_set.classes);
  load_pretrained(*model);
  return model;
}

std::shared_ptr<Model> load_teacher(const Plan& plan) {
  const std::filesystem::path& file = plan.spec.train.distill.teacher;
  if (file.empty()) return nullptr;
  std::shared_ptr<Model> teacher = load_model(file);
  const auto name = &Category::name;
  if (teacher->spec.task != plan.spec.task ||
      !std::ranges::equal(teacher->classes, plan.train_set.classes, {}, name, name)) {
    refuse("{}: train.distill.teacher must have the task and the classes of {}", file.string(),
           plan.train_set.name);
  }
  return teacher;
}

/// Says before step 1 what would keep the model from being pruned or exported.
void check_deployable(Model& model) {
  if (!model.spec.train.exportable) return try_out(model);
  exporting::rehearse(record(model), model.spec);
  for (const std::string& limit : task<TaskExport>(model.spec).limits_passed(model.spec))
    log_warning("{}", limit);
}

void warn_of_unfrozen(const Model& model) {
  for (const std::string& name : missing_blocks(model)) {
    log_warning("model.freeze_blocks: {} has no submodule `{}`, so that block is not frozen",
                model.spec.model.backbone, name);
  }
}

/// A checkpoint cannot hold a program's losses, only that there were some.
void take_losses(Plan& plan, const TrainOptions& options) {
  const bool own = static_cast<bool>(options.losses);
  if (plan.resumed && own != plan.state.own_losses && !is_finished(plan)) {
    refuse(
        "{}: this run trained {} TrainOptions::losses, and must go on so; to change that, train "
        "into another folder, with model.pretrained={}",
        plan.folder.path.string(), own ? "without" : "with a program's",
        plan.resumed->file.string());
  }
  plan.state.own_losses = own;
  plan.change_losses = options.losses;
}

void announce(const Plan& plan, at::Device device, const Ranks& ranks) {
  const Spec& spec = plan.spec;
  const auto [height, width] = *spec.data.image_size;
  const double epochs = static_cast<double>(*spec.train.steps) / plan.steps_per_epoch;
  log_info("{} {} on {}{}: {}, {}, {}x{} (height x width), {} ({:g} epochs)",
           plan.resumed ? fmt::format("resuming from step {}:", plan.state.step) : "training",
           spec.model.backbone, ranks.size > 1 ? fmt::format("{} x ", ranks.size) : "",
           describe(device), count_of(std::ssize(plan.train_set.images), "image"),
           count_of(std::ssize(plan.train_set.classes), "class"), height, width,
           count_of(*spec.train.steps, "step"), std::round(100 * epochs) / 100);
  if (!plan.val_set) {
    log_info(
        "data.val is not set: the last weights count as best, and the report shows training "
        "images");
  }
}

void train_plan(Plan& plan, at::Device device, Group& group, Monitor* monitor) {
  std::shared_ptr<Model> model;
  std::shared_ptr<Model> teacher;
  // One rank on each machine goes first, so that weights are downloaded once.
  for (const bool first : {true, false}) {
    together(group, [&] {
      if (first != (group.ranks().local_rank == 0)) return;
      model = make_model(plan);
      teacher = load_teacher(plan);
      if (monitor == nullptr || plan.resumed) return;
      check_deployable(*model);
      warn_of_unfrozen(*model);
    });
  }
  if (monitor != nullptr) plan.folder.write_spec(plan.spec);
  announce(plan, device, group.ranks());
  if (monitor == nullptr) set_log_level(LogLevel::kWarning);  // Of the images that it reads.

  try {
    model->to(device);
    if (teacher) teacher->to(device);
    run_loop(plan, *model, teacher.get(), group, monitor);
  } catch (const std::exception& error) {
    if (!is_out_of_memory(error)) throw;
    const auto [height, width] = *plan.spec.data.image_size;
    refuse(
        "{} has too little free memory for this spec. Lower train.batch_size (now {}; "
        "train.accumulate makes up for it), evaluate.batch_size ({}) or data.image_size ([{}, "
        "{}]), "
        "or take a smaller model.backbone",
        describe(device), *plan.spec.train.batch_size, *plan.spec.evaluate.batch_size, height,
        width);
  }
}

TrainResult train_rank(const Spec& spec, const TrainOptions& options, const Ranks& ranks) {
  const auto started = Monitor::Clock::now();
  const bool writes = ranks.rank == 0;
  const auto restore = c10::make_scope_exit([level = log_level()] { set_log_level(level); });
  if (!writes) set_log_level(LogLevel::kError);  // Rank 0 says the same.
  const KeptSettings settings;
  honour_cpu_quota();
  if (ranks.local_size > 1 && std::getenv("OMP_NUM_THREADS") == nullptr) {
    at::set_num_threads(std::max(1, at::get_num_threads() / ranks.local_size));
  }
  const at::Device device = open_rank_device(spec.device, ranks);
  check_precision(spec, device);
  Group group(ranks, device, spec.train.peer_timeout);
  const RunFolder folder{options.run_dir};
  std::optional<FolderLock> lock;
  together(group, [&] {
    if (writes) lock.emplace(folder.path);
  });
  Plan plan;
  together(group, [&] {
    plan = make_plan(spec, folder, {device.is_cuda(), ranks.size, gpu_memory(device)});
    take_losses(plan, options);
  });
  check_ranks_agree(plan, group);
  plan.handle_signals = options.handle_signals;

  std::optional<Monitor> monitor;
  if (writes) {
    monitor.emplace(plan, options.callback, ranks.size, started);
    if (plan.resumed) mend_best(folder, plan.resumed->checkpoint, plan.state);
  }
  if (is_finished(plan) && !plan.state.unscored) {
    if (writes && plan.resumed->file != folder.last()) link_file(plan.resumed->file, folder.last());
    log_info("{} is finished; a larger train.steps takes it further", folder.path.string());
  } else {
    train_plan(plan, device, group, monitor ? &*monitor : nullptr);
  }
  if (monitor) monitor->print_summary(peak_memory(device));
  return {plan.state.step, is_finished(plan), folder.last(), folder.best(), plan.state.figures};
}

/// A rank that `LocalRanks` started must not go on with the rest of its program.
[[noreturn]] void train_and_exit(const Spec& spec, const TrainOptions& options,
                                 const Ranks& ranks) {
  try {
    train_rank(spec, options, ranks);
    std::_Exit(0);
  } catch (const InputError& error) {
    log_line(LogLevel::kError, fmt::format("rank {}: {}", ranks.rank, error.what()));
    std::_Exit(2);
  } catch (const std::exception& error) {
    log_line(LogLevel::kError, cause_of(error));
    std::_Exit(1);
  }
}

}  // namespace

TrainResult train(const Spec& spec, const TrainOptions& options) {
  if (options.run_dir.empty()) refuse("training needs a run folder");
  const Ranks ranks = ranks_from_environment();
  if (!ranks.meeting_file.empty()) train_and_exit(spec, options, ranks);
  if (ranks.size > 1 && options.gpus > 1 && options.gpus != ranks.local_size) {
    refuse(
        "--gpus is {0}, but a launcher has started this as one of {1} ranks, with {2} on this "
        "machine; have it start {0} on each (--nproc-per-node, --ntasks-per-node, "
        "LOCAL_WORLD_SIZE), or leave --gpus out",
        options.gpus, ranks.size, ranks.local_size);
  }
  if (ranks.size > 1 || options.gpus <= 1) return train_rank(spec, options, ranks);
  if (!options.start_ranks) {
    refuse(
        "{} GPUs need a process each, and this program does not start them; use a launcher such as "
        "torchrun",
        options.gpus);
  }
  const LocalRanks local(options.gpus);
  return train_rank(spec, options, local.ranks());
}

}  // namespace maskwright
