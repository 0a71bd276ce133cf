#include <dlfcn.h>

#include <algorithm>
#include <initializer_list>
#include <string_view>

#include <maskwright/core/io/hub_name.h>
#include <maskwright/core/io/output_guard.h>
#include <maskwright/core/log.h>
#include <maskwright/core/predictor_entry.h>
#include <maskwright/core/spec/builder.h>
#include <maskwright/core/spec/differences.h>
#include <maskwright/core/spec/traits.h>
#include <maskwright/runtime/library_folder.h>
#include <maskwright/runtime/onnx/session.h>
#include <maskwright/runtime/open_model.h>

namespace maskwright {
namespace fs = std::filesystem;
namespace {

constexpr const char* kTileScale = "data.tiles.scale";

bool starts_with_any(const std::string& key, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts,
                             [&](std::string_view start) { return key.starts_with(start); });
}

bool is_run_time(const std::string& key, bool exported) {
  return has_trait(key, kRunTime) || (!exported && has_trait(key, kBakedByExport));
}

/// Takes the run-time settings that the file gives, and leaves the rest as the model has them.
void apply_file(Spec& spec, const OpenOptions& options, bool exported) {
  const Spec file = load_spec(options.spec, options.overrides);
  const Origins origins = origins_of(file);
  std::ranges::copy(origins.files, std::back_inserter(spec.origins.files));
  std::ranges::copy(origins.data, std::back_inserter(spec.origins.data));
  if (is_given(file.data.train)) {  // Export calibrates on it, and a split is made of it.
    spec.data.train = file.data.train;
    spec.data.more_train = file.data.more_train;
  }
  if (is_given(file.data.val)) {
    spec.data.val = file.data.val;
    spec.evaluate.max_images = file.evaluate.max_images;  // The model's was for its own set.
  }
  if (is_given(file.data.test)) spec.data.test = file.data.test;
  std::vector<std::string> settings;
  for (const Difference& given : settings_of(file)) {
    if (starts_with_any(given.key, {"data.train.", "data.val.", "data.test."})) continue;
    if (is_run_time(given.key, exported)) settings.push_back(given.key + "=" + given.new_value);
  }
  const Spec own = spec;
  apply_overrides(spec, settings);
  for (const auto& [key, before, after] : differences(own, spec)) {
    if (key == "device" || key.starts_with("data.augment.")) continue;
    log_info("{} changes the model's {} from {} to {}", options.spec.string(), key, before, after);
  }
}

/// Overrides that name another kind of source must not be outranked by the model's own.
void drop_replaced(DataSource& val, const std::vector<std::string>& overrides) {
  for (const std::string& one : overrides) {
    if (starts_with_any(one, {"data.val.shards=", "data.val.image_lists="})) {
      val = {};
    } else if (one.starts_with("data.val.images=")) {
      val = {.annotations = val.annotations, .masks = val.masks};
    } else if (one.starts_with("data.val.annotations=")) {
      // Such labels say where their images are, and other images may have the same names.
      const fs::path labels = spec_detail::split_override(one).second;
      if (fs::is_directory(labels) || labels.extension() == ".yaml") val.images.clear();
    } else if (one.starts_with("data.val.masks=")) {
      val = {.images = val.images};
    }
  }
}

Spec run_time_spec(Spec spec, const fs::path& model, const OpenOptions& options, bool exported) {
  // How it was trained says nothing about this machine.
  spec.origins = origins_of(spec);
  const bool trained_on_tiles = spec.data.tiles.enabled;
  spec.named_keys.erase(kTileScale);
  spec.device = "auto";
  if (spec.precision != Precision::kFp32) spec.precision = Precision::kAuto;
  if (!options.spec.empty()) apply_file(spec, options, exported);

  Spec wanted = spec;
  drop_replaced(wanted.data.val, options.overrides);
  // With a file, TAO's field names are overrides too. They have had their effect on it.
  std::vector<std::string> ours = options.overrides;
  const spec_detail::SpecBuilder keys(wanted);
  std::erase_if(ours, [&](const std::string& one) {
    return !options.spec.empty() && !keys.knows(spec_detail::split_override(one).first);
  });
  apply_overrides(wanted, ours);
  for (const Difference& change : differences(spec, wanted)) {
    if (is_run_time(change.key, exported) || has_trait(change.key, kOnlyTrains)) continue;
    refuse(
        "{}: has {} = {}, which cannot become {} {}", model.string(), change.key, change.old_value,
        change.new_value,
        has_trait(change.key, kBakedByExport) ? "once exported; export it again" : "once trained");
  }
  // Tiles show objects at the size that the model knows.
  if (DataSpec& data = wanted.data;
      data.tiles.enabled && !trained_on_tiles && !wanted.named_keys.contains(kTileScale))
    data.tiles.scale = data.trained_scale.value_or(data.tiles.scale);
  // These decide which layers the model is built of.
  wanted.model.freeze_bn = spec.model.freeze_bn;
  wanted.model.freeze_blocks = spec.model.freeze_blocks;
  return wanted;
}

/// What must be known before an exported file is loaded. A spec file's `device` may be left over
/// from training, so only an override insists on it.
exporting::SessionOptions session_options(const OpenOptions& options) {
  Spec wanted = options.spec.empty() ? Spec() : load_spec(options.spec, options.overrides);
  bool insist = false;
  for (const std::string& one : options.overrides) {
    if (starts_with_any(one, {"device=", "evaluate.batch_size="})) apply_overrides(wanted, {one});
    insist = insist || one.starts_with("device=");
  }
  return {wanted.device, insist, wanted.evaluate.batch_size.value_or(0)};
}

/// An exported model, with other data and settings than the spec in its file.
class Respecified : public Predictor {
 public:
  Respecified(std::unique_ptr<Predictor> inner, Spec spec)
      : inner_(std::move(inner)), spec_(std::move(spec)) {}

  [[nodiscard]] const Spec& spec() const override { return spec_; }
  [[nodiscard]] const Classes& classes() const override { return inner_->classes(); }
  [[nodiscard]] int batch_size() const override { return inner_->batch_size(); }
  [[nodiscard]] std::string device() const override { return inner_->device(); }
  [[nodiscard]] Allocator allocator() const override { return inner_->allocator(); }
  [[nodiscard]] std::vector<double> thresholds() const override { return inner_->thresholds(); }
  std::future<Arrays> predict(const Array& images) override { return inner_->predict(images); }

 private:
  std::unique_ptr<Predictor> inner_;
  Spec spec_;
};

/// From libmaskwright, which is loaded for good unless the program has it already.
template <typename Function>
Function* library_entry(const char* name, const fs::path& model) {
  void* entry = dlsym(RTLD_DEFAULT, name);
  if (entry == nullptr) {
    const fs::path library = library_folder() / "libmaskwright.so";
    if (void* handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL)) entry = dlsym(handle, name);
  }
  if (entry == nullptr) {
    refuse(
        "{}: is a checkpoint, which needs libmaskwright.so and LibTorch ({}); install those, or "
        "open the .onnx file that `maskwright export` makes of it",
        model.string(), dlerror());
  }
  return reinterpret_cast<Function*>(entry);
}

fs::path checkpoint_in(const fs::path& folder) {
  for (const char* name : {"best.safetensors", "last.safetensors"}) {
    if (fs::exists(folder / name)) return folder / name;
  }
  refuse("{}: is a folder with neither best.safetensors nor last.safetensors", folder.string());
}

}  // namespace

Checkpoint read_model(const fs::path& model) {
  if (means_coco(model, model)) {
    fs::path file;
    library_entry<decltype(maskwright_find_coco)>("maskwright_find_coco", model)(&file);
    return read_checkpoint(file);
  }
  if (std::error_code ignored; !fs::is_directory(model, ignored)) return read_checkpoint(model);
  Checkpoint checkpoint = read_checkpoint(checkpoint_in(model));
  for (const char* name : {"last.safetensors", "spec.yaml", "metrics.jsonl"})
    checkpoint.spec.origins.files.push_back(model / name);
  return checkpoint;
}

Checkpoint open_checkpoint(const fs::path& model, const OpenOptions& options) {
  Checkpoint checkpoint = read_model(model);
  checkpoint.training_state.clear();
  checkpoint.spec = run_time_spec(checkpoint.spec, model, options, false);
  return checkpoint;
}

std::unique_ptr<Predictor> open_model(const fs::path& model, const OpenOptions& options) {
  if (model.extension() == ".onnx") {
    std::unique_ptr<Predictor> exported = exporting::open_export(model, session_options(options));
    Spec spec = run_time_spec(exported->spec(), model, options, true);
    return std::make_unique<Respecified>(std::move(exported), std::move(spec));
  }
  const Checkpoint checkpoint = open_checkpoint(model, options);
  constexpr int64_t kBatchSize = 8;
  const int64_t images = options.images > 0 ? options.images : kBatchSize;
  const int64_t fitting =
      checkpoint.spec.data.tiles.enabled ? kBatchSize : std::min(images, kBatchSize);
  auto* make =
      library_entry<decltype(maskwright_make_predictor)>("maskwright_make_predictor", model);
  return std::unique_ptr<Predictor>(
      make(checkpoint, checkpoint.spec.evaluate.batch_size.value_or(fitting)));
}

}  // namespace maskwright
