#include <algorithm>
#include <array>

#include <maskwright/core/log.h>
#include <maskwright/core/spec/tao.h>

namespace maskwright::spec_detail {
namespace {

using Kind = Value::Kind;

constexpr std::string_view kUnused = "TAO ignores it too";
constexpr std::string_view kUseFlag = "TAO ignores it too; give -m or model.pretrained";
constexpr std::string_view kTracker = "the run writes metrics.jsonl and TensorBoard events instead";
constexpr std::string_view kSummaries = "log_summary_steps sets the period of all figures";
constexpr std::string_view kOwnSpeed = "the loader and the training step are always optimized";

// clang-format off
constexpr auto kFields = std::to_array<TaoField>({
    {"random_seed", "seed", "0"},
    {.name = "evaluation_config", .idle = kUnused},
    {.name = "data_class_config", .idle = "TAO reads only the one in dataset_config"},

    {"model_config.arch", "", "=resnet"},
    {"model_config.num_layers", "", "=18"},
    {"model_config.model_input_height"},
    {"model_config.model_input_width"},
    {"model_config.model_input_channels"},
    {"model_config.use_batch_norm"},
    {"model_config.all_projections", "model.all_projections", "false"},
    {"model_config.freeze_blocks"},
    {"model_config.freeze_bn", "model.freeze_bn", "false"},
    {"model_config.activation", "model.unet.activation", "=softmax"},
    {"model_config.initializer", "model.unet.initializer", "=glorot_uniform"},
    {"model_config.enable_qat", "model.enable_qat", "false"},
    {"model_config.training_precision.backend_floatx", "", "float32"},
    {.name = "model_config.load_graph", .idle = "a pruned model given with -m brings its widths"},
    {.name = "model_config.remove_head", .idle = "the head is replaced when the classes differ"},
    {.name = "model_config.pretrained_model_file", .idle = kUseFlag},
    {.name = "model_config.pruned_model_path", .idle = kUseFlag},
    {.name = "model_config.dropout_rate", .idle = kUnused},
    {.name = "model_config.use_pooling", .idle = kUnused},
    {.name = "model_config.freeze_pretrained_layers", .idle = kUnused},
    {.name = "model_config.allow_loaded_model_modification", .idle = kUnused},
    {.name = "model_config.byom_model", .idle = kUnused},

    {"training_config.batch_size", "train.batch_size", "=1"},
    {"training_config.epochs", "train.epochs", "=auto"},
    {"training_config.learning_rate", "train.learning_rate", "=1e-4"},
    {"training_config.lr_scheduler.exponential_decay.decay_rate"},
    {"training_config.lr_scheduler.exponential_decay.decay_steps"},
    {"training_config.lr_scheduler.cosine_decay.alpha"},
    {"training_config.lr_scheduler.cosine_decay.decay_steps"},
    {"training_config.regularizer.type", "", "=no_reg"},
    {"training_config.regularizer.weight"},
    {"training_config.loss", "model.unet.loss", "=cross_entropy"},
    {"training_config.checkpoint_interval", "train.checkpoint_every_epochs", "=1"},
    {"training_config.log_summary_steps", "train.log_every", "=1"},
    {"training_config.visualizer.enabled", "train.tensorboard", "false"},
    {"training_config.use_amp"},
    {.name = "training_config.optimizer.adam.epsilon", .idle = "TAO always uses 1e-8; train.epsilon changes it"},
    {.name = "training_config.optimizer.adam.beta1", .idle = "TAO always uses 0.9; train.momentum changes it"},
    {.name = "training_config.optimizer.adam.beta2", .idle = "TAO always uses 0.999; train.beta2 changes it"},
    {.name = "training_config.visualizer.save_summary_steps", .idle = kSummaries},
    {.name = "training_config.visualizer.infrequent_save_summary_steps", .idle = kSummaries},
    {.name = "training_config.visualizer.wandb_config", .idle = kTracker},
    {.name = "training_config.visualizer.clearml_config", .idle = kTracker},
    {.name = "training_config.weights_monitor", .idle = "no histograms of weights are written"},
    {.name = "training_config.buffer_size", .idle = "each epoch shuffles the whole set"},
    {.name = "training_config.data_options", .idle = kOwnSpeed},
    {.name = "training_config.use_xla", .idle = kOwnSpeed},
    {.name = "training_config.num_epochs", .idle = "TAO ignores it too; the field is epochs"},
    {.name = "training_config.max_steps", .idle = "TAO ignores it too; train.steps sets the length"},
    {.name = "training_config.augment", .idle = "TAO reads only the one in dataset_config"},
    {.name = "training_config.weight_decay", .idle = "TAO ignores it too; the field is regularizer"},
    {.name = "training_config.warmup_steps", .idle = "TAO ignores it too; train.warmup_steps warms up"},
    {.name = "training_config.use_trt", .idle = kUnused},
    {.name = "training_config.crossvalidation_idx", .idle = kUnused},

    {"dataset_config.input_image_type", "", "=color"},
    {"dataset_config.train_images_path", "data.train.images"},
    {"dataset_config.train_masks_path", "data.train.masks"},
    {"dataset_config.val_images_path", "data.val.images"},
    {"dataset_config.val_masks_path", "data.val.masks"},
    {"dataset_config.test_images_path", "data.test.images"},
    {"dataset_config.train_data_sources.data_source"},
    {"dataset_config.val_data_sources.data_source"},
    {"dataset_config.test_data_sources.data_source"},
    {"dataset_config.filter_data", "data.skip_missing", "false"},
    {"dataset_config.preprocess", "", "=min_max_-1_1"},
    {"dataset_config.resize_padding"},
    {"dataset_config.resize_method", "", "=bilinear"},
    {"dataset_config.augment"},
    {"dataset_config.augmentation_config.spatial_augmentation.hflip_probability", "", "=0.5"},
    {"dataset_config.augmentation_config.spatial_augmentation.vflip_probability", "", "=0.5"},
    {"dataset_config.augmentation_config.spatial_augmentation.crop_and_resize_prob", "", "=0.5"},
    {"dataset_config.augmentation_config.spatial_augmentation.crop_and_resize_ratio"},
    {"dataset_config.augmentation_config.brightness_augmentation.delta", "", "=0.2"},
    {"dataset_config.data_class_config.target_classes"},
    {.name = "dataset_config.dataset", .idle = kUnused},
    {.name = "dataset_config.dataloader", .idle = kUnused},
    {.name = "dataset_config.test_masks_path", .idle = kUnused},
});
// clang-format on

/// The fields of one repeated block, which may have only those in `known`.
std::map<std::string, std::string> block_fields(const TaoSpec::Entry& entry,
                                                const std::vector<std::string>& known) {
  if (entry.value.kind != Kind::kMap) refuse("{}: must be a block in braces", entry.origin.place);
  std::map<std::string, std::string> fields;
  for (const Value& item : entry.value.items) {
    if (std::find(known.begin(), known.end(), item.key) == known.end()) {
      refuse("{}: unknown field {:.200} on line {}; did you mean {}?", entry.origin.place, item.key,
             item.line, nearest_name(item.key, known));
    }
    fields[item.key] = item.text;
  }
  return fields;
}

void translate_lists(TaoSpec& tao, const std::string& split, DataSource& source) {
  const std::string name = "dataset_config." + split + "_data_sources.data_source";
  const std::string folder = "dataset_config." + split + "_images_path";
  // Lists come before folders in TAO, but not before an override of the folder.
  if (!tao.has(name) || tao.overridden(folder)) return;
  if (tao.has(folder)) tao.warn(folder, "has no effect: the data sources come first, as in TAO");
  source = {};
  for (const TaoSpec::Entry& entry : tao.all(name)) {
    auto fields = block_fields(entry, {"image_path", "masks_path"});
    if (fields["image_path"].empty() || (fields["masks_path"].empty() && split != "test")) {
      refuse("{}: needs image_path and masks_path", entry.origin.place);
    }
    source.image_lists.push_back(resolve_path(fields["image_path"], entry.origin.folder));
    if (split == "test") continue;
    source.mask_lists.push_back(resolve_path(fields["masks_path"], entry.origin.folder));
  }
}

void translate_classes(TaoSpec& tao) {
  const char* name = "dataset_config.data_class_config.target_classes";
  Value classes{.kind = Kind::kList};
  bool weighted = false;
  for (const TaoSpec::Entry& entry : tao.all(name)) {
    auto fields = block_fields(entry, {"name", "label_id", "mapping_class", "class_weight"});
    weighted = weighted || fields.contains("class_weight");
    if (fields["mapping_class"] == fields["name"]) fields["mapping_class"].clear();
    fields.emplace("label_id", "0");
    Value& item = classes.items.emplace_back(Value{.kind = Kind::kMap});
    for (const auto& [ours, theirs] :
         {std::pair{"name", "name"}, {"value", "label_id"}, {"maps_to", "mapping_class"}}) {
      item.items.push_back({.kind = Kind::kScalar, .text = fields[theirs], .key = ours});
    }
  }
  tao.builder().set("data.classes", classes, tao.origin(name));
  if (weighted) {
    tao.warn(name, "has class_weight, which has no effect in TAO; set model.unet.class_weights");
  }
}

/// `range` is the width of the interval that pixels are normalized to.
void translate_augmentation(TaoSpec& tao, double range) {
  const std::string block = "dataset_config.augmentation_config.";
  const std::string ratio = block + "spatial_augmentation.crop_and_resize_ratio";
  const bool augment = tao.flag("dataset_config.augment");
  const auto pass = [&](const std::string& key, const std::string& field, double factor) {
    const std::string name = block + field;
    tao.set(key, augment ? tao.number(name) * factor : 0, name);
    if (!tao.has(name)) return;
    if (!augment) {
      tao.warn(name, "has no effect: dataset_config.augment is false");
    } else if (factor == 0) {
      tao.warn(name, "has no effect without crop_and_resize_ratio, as in TAO");
    } else if (to_number(tao.all(name).back().value.text) == 0.0) {
      tao.warn(name,
               fmt::format("is 0, which TAO reads as {}; {}=0 turns it off", tao.text(name), key));
    }
  };
  const bool crops = tao.number(ratio) != 0;
  pass("data.augment.horizontal_flip", "spatial_augmentation.hflip_probability", 1);
  pass("data.augment.vertical_flip", "spatial_augmentation.vflip_probability", 1);
  pass("data.augment.crop", "spatial_augmentation.crop_and_resize_prob", crops ? 1 : 0);
  pass("data.augment.brightness", "brightness_augmentation.delta", 1 / range);
  if (crops) pass("data.augment.crop_ratio", "spatial_augmentation.crop_and_resize_ratio", 1);
}

void translate_input(TaoSpec& tao) {
  Spec& spec = tao.spec();
  const char* height = "model_config.model_input_height";
  const char* width = "model_config.model_input_width";
  const char* channels = "model_config.model_input_channels";
  tao.set("data.image_size", fmt::format("[{}, {}]", tao.number(height), tao.number(width)),
          tao.number(height) < tao.number(width) ? height : width);
  const bool grey =
      tao.choice("dataset_config.input_image_type", {"color", "grayscale"}) != "color";
  tao.set("model.input_channels", tao.has(channels) ? tao.number(channels) : (grey ? 1 : 3),
          channels);
  spec.model.export_bgr = spec.model.input_channels == 3;

  const std::string preprocess =
      tao.choice("dataset_config.preprocess", {"min_max_-1_1", "min_max_0_1", "div_by_255"});
  const bool centred = grey || preprocess == "min_max_-1_1";
  if (grey && preprocess != "min_max_-1_1") {
    tao.warn("dataset_config.preprocess", "has no effect on grayscale images, as in TAO");
  }
  spec.model.pixel_mean.fill(centred ? 127.5 : 0);
  spec.model.pixel_std.fill(centred ? 127.5 : 255);
  translate_augmentation(tao, centred ? 2 : 1);

  spec.data.fit = tao.flag("dataset_config.resize_padding") ? Fit::kPadCenter : Fit::kStretch;
  const char* method = "dataset_config.resize_method";
  const std::string word = tao.choice(method, {"bilinear", "nearest_neighbor", "bicubic", "area"});
  tao.set("data.interpolation", word.substr(0, word.find('_')), method);
}

void translate_model(TaoSpec& tao) {
  ModelSpec& model = tao.spec().model;
  const char* layers = "model_config.num_layers";
  model.backbone = tao.choice(
      "model_config.arch",
      {"resnet", "vgg", "efficientnet_b0", "shufflenet", "vanilla_unet", "vanilla_unet_dynamic"});
  if (model.backbone == "resnet") {
    model.backbone += tao.choice(layers, {"10", "18", "34", "50", "101"});
  } else if (model.backbone == "vgg") {
    model.backbone += tao.choice(layers, {"16", "19"});
  } else if (tao.has(layers)) {
    tao.warn(layers, "has no effect on " + model.backbone);
  }
  model.pretrained = "none";
  model.unet.norm = tao.flag("model_config.use_batch_norm") ? Norm::kBatch : Norm::kNone;
  if (model.unet.norm == Norm::kNone && model.backbone.starts_with("resnet")) {
    tao.warn("model_config.use_batch_norm",
             "is false for the decoder only; a ResNet keeps its own");
  }
  std::string blocks;
  for (const TaoSpec::Entry& entry : tao.all("model_config.freeze_blocks")) {
    blocks += (blocks.empty() ? "" : ",") + entry.value.text;
  }
  tao.set("model.freeze_blocks", blocks, "model_config.freeze_blocks");
}

void translate_training(TaoSpec& tao) {
  Spec& spec = tao.spec();
  const bool half = tao.choice("model_config.training_precision.backend_floatx",
                               {"float32", "float16"}) == "float16";
  spec.precision =
      half || tao.flag("training_config.use_amp") ? Precision::kAuto : Precision::kFp32;
  spec.evaluate.batch_size = spec.train.batch_size;
  spec.train.optimizer = OptimizerKind::kAdam;
  spec.train.warmup_steps = 0;
  spec.train.evaluate_every = 0;

  const char* weight = "training_config.regularizer.weight";
  const std::string type = tao.choice("training_config.regularizer.type", {"no_reg", "l1", "l2"});
  tao.set("train.l1", type == "l1" ? tao.number(weight) : 0, weight);
  tao.set("train.weight_decay", type == "l2" ? tao.number(weight) : 0, weight);

  spec.train.schedule = ScheduleKind::kConstant;
  for (const auto& [schedule, key, field] :
       {std::array<std::string, 3>{"exponential", "train.decay_rate", "decay_rate"},
        {"cosine", "train.final_level", "alpha"}}) {
    const std::string block = "training_config.lr_scheduler." + schedule + "_decay.";
    if (!tao.has(block + field) && !tao.has(block + "decay_steps")) continue;
    tao.set("train.schedule", schedule, block + field);
    tao.set(key, tao.number(block + field), block + field);
    tao.set("train.decay_period", tao.number(block + "decay_steps"), block + "decay_steps");
  }
}

}  // namespace

std::span<const TaoField> tao_unet_fields() { return kFields; }

void translate_unet(TaoSpec& tao) {
  DataSpec& data = tao.spec().data;
  translate_lists(tao, "train", data.train);
  translate_lists(tao, "val", data.val);
  translate_lists(tao, "test", data.test);
  translate_classes(tao);
  translate_input(tao);
  translate_model(tao);
  translate_training(tao);
}

}  // namespace maskwright::spec_detail
