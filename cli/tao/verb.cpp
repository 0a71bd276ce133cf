#include <fmt/ranges.h>

#include <cstdlib>

#include <maskwright/cli/tao/verb.h>
#include <maskwright/cli/verbs.h>
#include <maskwright/core/io/files.h>
#include <maskwright/core/log.h>
#include <maskwright/core/task.h>
#include <maskwright/runtime/open_model.h>
#include <maskwright/train/run/ranks.h>

namespace maskwright::cli {
namespace fs = std::filesystem;
namespace tao {
namespace {

constexpr const char* kIdleGroup = "Accepted, without effect";

void explain(CLI::Option* option, const std::string& why) {
  option->group(kIdleGroup)->each([name = option->get_name(), why](const std::string& /*value*/) {
    log_warning("{} has no effect: {}", name, why);
  });
}

void describe_task(CLI::App& app, std::string_view task) {
  const bool unet = task == "unet";
  app.description(
      fmt::format("TAO's {} verbs, with its flags and file names.", unet ? "UNet" : "Mask R-CNN"));
  app.require_subcommand(1);
  (unet ? describe_mask_convert : describe_shard_convert)(*app.add_subcommand("dataset_convert"));
  describe_train(*app.add_subcommand("train"), task);
  describe_evaluate(*app.add_subcommand("evaluate"), task);
  describe_inference(*app.add_subcommand("inference"), task);
  describe_prune(*app.add_subcommand("prune"), task);
  describe_export(*app.add_subcommand("export"), task);
}

}  // namespace

void add_idle_option(CLI::App& app, const std::string& names, const std::string& why) {
  explain(app.add_option(names)->description(why)->take_last(), why);
}

void add_idle_flag(CLI::App& app, const std::string& names, const std::string& why) {
  explain(app.add_flag(names)->description(why), why);
}

void Verb::add_flags(CLI::App& app, std::string_view verb_task) {
  task_name = verb_task;
  app.option_defaults()->take_last();  // As Python's argparse does with a repeated flag.
  app.add_option("--gpus", gpus, "GPUs to train on")->check(CLI::Range(1, 1024));
  app.add_option("--gpu_index", gpu_index, "Which ones")->take_all();
  app.add_flag("--use_amp", use_amp, "Mixed precision, whatever the spec says");
  app.add_flag("--launch_cuda_blocking", launch_blocking, "Sets CUDA_LAUNCH_BLOCKING");
  app.add_option("--log_file", log_file, "Also write the messages here");
  // Nearly every script passes these two, so they get no warning.
  app.add_option("-k,--key")
      ->description("Models are not encrypted")
      ->expected(0, 1)
      ->group(kIdleGroup);
  app.add_flag("-v,--verbose")->description("All messages are shown")->group(kIdleGroup);
  add_idle_option(app, "--np,--num_processes", "there is one process for each GPU");
  add_idle_option(app, "--mpirun-arg", "MPI is not used");
  add_idle_flag(app, "--multi-node", "start this command under torchrun or srun instead");
}

CLI::Option* Verb::add_spec(CLI::App& app, const std::string& names) {
  app.add_option("overrides", overrides, "key=value, with our keys or TAO's field names")
      ->take_all();
  return app.add_option(names, spec, "A TAO or YAML spec");
}

void Verb::run(const std::string& activity, const std::function<void(StatusLog&)>& work) {
  std::vector<std::string> devices;
  for (const std::string& word : gpu_index) {
    if (word.find('=') != std::string::npos) {
      overrides.push_back(word);
    } else if (word.find_first_not_of("0123456789") == std::string::npos) {
      devices.push_back(word);
    } else {
      refuse("--gpu_index is {}, but takes numbers from 0, as in --gpu_index 0 1", word);
    }
  }
  if (!devices.empty()) {
    setenv("CUDA_VISIBLE_DEVICES", fmt::format("{}", fmt::join(devices, ",")).c_str(), 1);
  }
  if (launch_blocking) setenv("CUDA_LAUNCH_BLOCKING", "1", 1);
  if (use_amp) overrides.insert(overrides.begin(), "precision=auto");
  const bool writes = ranks_from_environment().rank == 0;
  if (writes && !log_file.empty()) {
    OutputGuard(fs::exists(log_file) ? inputs() : Origins()).check_named(log_file);
    log_to_file(log_file);
  }

  StatusLog status(writes ? results_dir : fs::path());
  status.write("STARTED", activity + " started.");
  try {
    work(status);
  } catch (const std::exception& error) {
    status.write("FAILURE", cause_of(error));
    throw;
  }
  status.write("SUCCESS", activity + " finished successfully.");
}

Origins Verb::inputs() const {
  Origins all{.files = also_read};
  all.files.insert(all.files.end(), {spec, model});
  const LogLevel level = log_level();
  set_log_level(LogLevel::kError);
  try {
    for (const Spec& found :
         {is_checkpoint(model) ? read_checkpoint_header(model).spec : Spec(),
          fs::is_regular_file(spec) ? maskwright::load_spec(spec, overrides) : Spec()}) {
      std::ranges::copy(origins_of(found).data, std::back_inserter(all.data));
    }
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the verb itself reports it.
  }
  set_log_level(level);
  return all;
}

Spec Verb::load_spec() const {
  Spec loaded = maskwright::load_spec(spec, overrides);
  check_task(loaded, spec);
  return loaded;
}

std::unique_ptr<Predictor> Verb::open_model() const {
  std::unique_ptr<Predictor> predictor = maskwright::open_model(model, {spec, overrides});
  check_task(predictor->spec(), model);
  return predictor;
}

void Verb::check_task(const Spec& found, const fs::path& file) const {
  if (task<TaskTraits>(found).name == task_name) return;
  refuse("{}: is for the other task; use maskwright {}", file.string(),
         is_unet() ? "mask_rcnn" : "unet");
}

void refuse_to_overwrite(const fs::path& file) {
  if (fs::exists(file)) refuse("{}: exists already; remove it or choose another -o", file.string());
}

double megabytes(const fs::path& file) {
  std::error_code error;
  const auto bytes = fs::file_size(file, error);
  return error ? 0 : static_cast<double>(bytes) / (1 << 20);
}

std::vector<std::string> merged_names(const Spec& spec, const Classes& classes, size_t label) {
  std::vector<std::string> names{classes[label].name};
  for (const MaskClass& entry : spec.data.classes) {
    if (entry.maps_to == names[0] && entry.name != names[0]) names.push_back(entry.name);
  }
  return names;
}

bool is_class_mapping(std::string_view contents) { return contents.starts_with(R"({"0": [")"); }

void write_class_mapping(const fs::path& folder, const Spec& spec, const Classes& classes) {
  JsonObject mapping;
  for (size_t label = 0; label < classes.size(); ++label) {
    mapping[std::to_string(label)] = merged_names(spec, classes, label);
  }
  write_file(folder / kClassMapping, json_text(mapping));
}

}  // namespace tao

void describe_tao_mask_rcnn(CLI::App& app) { tao::describe_task(app, "mask_rcnn"); }

void describe_tao_unet(CLI::App& app) { tao::describe_task(app, "unet"); }

void describe_tao_model(CLI::App& app) {
  app.description("TAO 5's way to say mask_rcnn or unet.");
  app.require_subcommand(1);
  describe_tao_mask_rcnn(*app.add_subcommand("mask_rcnn"));
  describe_tao_unet(*app.add_subcommand("unet"));
}

}  // namespace maskwright::cli
