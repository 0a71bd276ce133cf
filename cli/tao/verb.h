#pragma once

#include <CLI/CLI.hpp>

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <maskwright/cli/tao/status.h>
#include <maskwright/core/io/output_guard.h>
#include <maskwright/core/predictor.h>

namespace maskwright::cli::tao {

/// What all of TAO's verbs share: the launcher's flags, a spec, overrides and status.json.
struct Verb {
  std::string_view task_name;  // The word before the verb.
  std::filesystem::path spec;
  std::vector<std::string> overrides;
  std::filesystem::path results_dir;  // Holds status.json; empty writes none.
  std::filesystem::path model;
  std::vector<std::filesystem::path> also_read;  // Known once the flags are parsed.
  int gpus = 1;
  std::vector<std::string> gpu_index;  // With any overrides that follow them.
  bool use_amp = false;
  bool launch_blocking = false;
  std::string log_file;

  [[nodiscard]] bool is_unet() const { return task_name == "unet"; }

  /// Adds the launcher's flags to `app`. This must outlive the parsing.
  void add_flags(CLI::App& app, std::string_view verb_task);

  /// Also adds `-e` under these names, and the overrides.
  CLI::Option* add_spec(CLI::App& app, const std::string& names);

  /// Does `work` between a STARTED line and a SUCCESS or FAILURE line about `activity`.
  void run(const std::string& activity, const std::function<void(StatusLog&)>& work);

  /// The files that the flags name as inputs, and all that the spec and the model among them name.
  [[nodiscard]] Origins inputs() const;

  [[nodiscard]] Spec load_spec() const;
  [[nodiscard]] std::unique_ptr<Predictor> open_model() const;

  /// Refuses a spec or a model of the other task.
  void check_task(const Spec& found, const std::filesystem::path& file) const;
};

/// Accepts a flag of TAO's that does nothing here, and says so and why when it is given.
void add_idle_option(CLI::App& app, const std::string& names, const std::string& why);
void add_idle_flag(CLI::App& app, const std::string& names, const std::string& why);

/// TAO's prune and export never replace a file.
void refuse_to_overwrite(const std::filesystem::path& file);

[[nodiscard]] double megabytes(const std::filesystem::path& file);

/// The names in a UNet's spec that make up class `label`, its own first.
[[nodiscard]] std::vector<std::string> merged_names(const Spec& spec, const Classes& classes,
                                                    size_t label);

inline constexpr const char* kClassMapping = "target_class_id_mapping.json";
[[nodiscard]] bool is_class_mapping(std::string_view contents);

/// Writes kClassMapping into `folder`.
void write_class_mapping(const std::filesystem::path& folder, const Spec& spec,
                         const Classes& classes);

void describe_shard_convert(CLI::App& app);
void describe_mask_convert(CLI::App& app);
void describe_train(CLI::App& app, std::string_view task);
void describe_evaluate(CLI::App& app, std::string_view task);
void describe_inference(CLI::App& app, std::string_view task);
void describe_prune(CLI::App& app, std::string_view task);
void describe_export(CLI::App& app, std::string_view task);

}  // namespace maskwright::cli::tao
