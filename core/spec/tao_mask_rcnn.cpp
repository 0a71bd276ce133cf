#include <algorithm>
#include <array>

#include <maskwright/core/log.h>
#include <maskwright/core/spec/tao.h>

namespace maskwright::spec_detail {
namespace {

constexpr std::string_view kTracker = "the run writes metrics.jsonl and TensorBoard events instead";

// In TAO an omitted field is 0, false or empty. Where that cannot work, as for a batch size, the
// table has the value of NVIDIA's own specs instead.
// clang-format off
constexpr auto kFields = std::to_array<TaoField>({
    {"seed", "seed", "0"},
    {"use_amp"},
    {"checkpoint"},
    {"pruned_model_path"},
    {"skip_checkpoint_variables", "model.skip_pretrained"},
    {"train_batch_size", "train.batch_size", "2"},
    {"eval_batch_size", "evaluate.batch_size", "4"},
    {"num_examples_per_epoch", "train.examples_per_epoch", "0"},
    {"num_epochs"},
    {"total_steps"},
    {"num_steps_per_eval", "train.evaluate_every", "=5000"},
    {"init_learning_rate", "train.learning_rate", "0.005"},
    {"momentum", "train.momentum", "0"},
    {"warmup_steps", "train.warmup_steps", "0"},
    {"warmup_learning_rate", "train.warmup_learning_rate", "0"},
    {"learning_rate_steps", "train.decay_steps"},
    {"learning_rate_decay_levels", "train.decay_levels"},
    {"l2_weight_decay", "train.weight_decay", "0"},
    {"l1_weight_decay"},
    {"logging_frequency", "train.log_every", "=10"},
    {.name = "save_checkpoints_steps", .idle = "num_steps_per_eval sets the period, as in TAO"},
    {.name = "global_gradient_clip_ratio", .idle = "TAO ignores it too; train.clip_norm clips"},
    {.name = "report_frequency", .idle = "figures are reported when an evaluation ends"},
    {.name = "visualize_images_summary", .idle = "report.html shows predictions"},
    {.name = "wandb_config", .idle = kTracker},
    {.name = "clearml_config", .idle = kTracker},

    {"data_config.image_size", "data.image_size", "(832, 1344)"},
    {"data_config.training_file_pattern", "data.train.shards"},
    {"data_config.validation_file_pattern", "data.val.shards"},
    {"data_config.val_json_file", "data.val.annotations"},
    {"data_config.eval_samples", "evaluate.max_images", "0"},
    {"data_config.augment_input_data"},
    {"data_config.skip_crowd_during_training", "data.skip_crowd", "false"},
    {"data_config.n_workers", "data.workers", "0"},
    {.name = "data_config.num_classes", .idle = "the classes come from the data"},
    {.name = "data_config.max_num_instances", .idle = "every object of an image is used"},
    {.name = "data_config.shuffle_buffer_size", .idle = "each epoch shuffles the whole set"},
    {.name = "data_config.prefetch_buffer_size", .idle = "the loader sizes its own queue"},

    {"maskrcnn_config.arch", "", "=resnet"},
    {"maskrcnn_config.nlayers", "", "50"},
    {"maskrcnn_config.freeze_blocks", "model.freeze_blocks"},
    {"maskrcnn_config.freeze_bn", "model.freeze_bn", "false"},
    {"maskrcnn_config.min_level", "model.fpn.min_level", "2"},
    {"maskrcnn_config.max_level", "model.fpn.max_level", "6"},
    {"maskrcnn_config.anchor_scale", "model.anchors.scale", "8"},
    {"maskrcnn_config.num_scales", "model.anchors.scales_per_octave", "1"},
    {"maskrcnn_config.aspect_ratios", "model.anchors.aspect_ratios", "[(1.0, 1.0), (1.4, 0.7), (0.7, 1.4)]"},
    {"maskrcnn_config.rpn_positive_overlap", "model.rpn.positive_iou", "0.7"},
    {"maskrcnn_config.rpn_negative_overlap", "model.rpn.negative_iou", "0.3"},
    {"maskrcnn_config.rpn_batch_size_per_im", "model.rpn.anchors_per_image", "256"},
    {"maskrcnn_config.rpn_fg_fraction", "model.rpn.positive_fraction", "0.5"},
    {"maskrcnn_config.rpn_min_size", "model.rpn.min_size", "0"},
    {"maskrcnn_config.train_rpn_pre_nms_topn", "model.rpn.train_pre_nms_top_k", "2000"},
    {"maskrcnn_config.train_rpn_post_nms_topn", "model.rpn.train_post_nms_top_k", "1000"},
    {"maskrcnn_config.train_rpn_nms_threshold", "model.rpn.train_nms_iou", "0.7"},
    {"maskrcnn_config.test_rpn_pre_nms_topn", "model.rpn.test_pre_nms_top_k", "1000"},
    {"maskrcnn_config.test_rpn_post_nms_topn", "model.rpn.test_post_nms_top_k", "1000"},
    {"maskrcnn_config.test_rpn_nms_thresh", "model.rpn.test_nms_iou", "0.7"},
    {"maskrcnn_config.batch_size_per_im", "model.rois_per_image", "512"},
    {"maskrcnn_config.fg_fraction", "model.box_head.foreground_fraction", "0.25"},
    {"maskrcnn_config.fg_thresh", "model.box_head.foreground_iou", "0.5"},
    {"maskrcnn_config.bg_thresh_hi", "model.box_head.background_iou_high", "0.5"},
    {"maskrcnn_config.bg_thresh_lo", "model.box_head.background_iou_low", "0"},
    {"maskrcnn_config.fast_rcnn_mlp_head_dim", "model.box_head.fc_channels", "1024"},
    {"maskrcnn_config.bbox_reg_weights", "model.box_head.delta_weights", "(10., 10., 5., 5.)"},
    {"maskrcnn_config.include_mask", "model.include_mask", "false"},
    {"maskrcnn_config.mrcnn_resolution", "model.mask_resolution", "28"},
    {"maskrcnn_config.test_detections_per_image", "model.detection.max_detections", "100"},
    {"maskrcnn_config.test_nms", "model.detection.nms_iou", "0.5"},
    {"maskrcnn_config.rpn_box_loss_weight", "model.rpn.box_loss_weight", "0"},
    {"maskrcnn_config.fast_rcnn_box_loss_weight", "model.box_head.box_loss_weight", "0"},
    {"maskrcnn_config.mrcnn_weight_loss_mask", "model.mask_head.loss_weight", "0"},
    {.name = "maskrcnn_config.gt_mask_size", .idle = "mask targets are cut from the outlines themselves"},
});
// clang-format on

void translate_model(TaoSpec& tao) {
  ModelSpec& model = tao.spec().model;
  model.backbone = tao.choice("maskrcnn_config.arch", {"resnet"}) +
                   tao.choice("maskrcnn_config.nlayers", {"10", "18", "34", "50", "101"});
  const bool pruned = !tao.text("pruned_model_path").empty();
  const char* weights = pruned ? "pruned_model_path" : "checkpoint";
  tao.set("model.pretrained", tao.text(weights), weights);
  if (pruned && !tao.text("checkpoint").empty()) {
    tao.warn("checkpoint", "has no effect: pruned_model_path comes first, as in TAO");
  }

  model.pixel_std.fill(57.12);  // 0.224 of 255, on all channels.
  model.rpn.smooth_l1_beta = 1.0 / 9;
  model.box_head.smooth_l1_beta = 1;
  model.box_head.pool_size = std::max(1, model.mask_resolution / 4);
  model.roi_align.sampling_ratio = 1;
  model.roi_align.max_level = 6;
  model.detection.score_threshold = 0;

  for (const auto& [name, top_k] :
       {std::pair{"maskrcnn_config.test_rpn_pre_nms_topn", &model.rpn.test_pre_nms_top_k},
        {"maskrcnn_config.test_rpn_post_nms_topn", &model.rpn.test_post_nms_top_k}}) {
    if (*top_k <= kMaxExportedTopK) continue;
    *top_k = kMaxExportedTopK;
    tao.warn(name, fmt::format("is lowered to {}, the most that TensorRT takes", *top_k));
  }
}

void translate_training(TaoSpec& tao) {
  TrainSpec& train = tao.spec().train;
  // Epochs win in TAO, but not over an override of the steps.
  const bool epochs = tao.number("num_epochs") != 0 &&
                      (tao.overridden("num_epochs") || !tao.overridden("total_steps"));
  if (epochs) {
    tao.set("train.epochs", tao.text("num_epochs"), "num_epochs");
    if (tao.number("total_steps") != 0) {
      tao.warn("total_steps", "has no effect: num_epochs comes first, as in TAO");
    }
  } else if (tao.number("total_steps") != 0) {
    tao.set("train.steps", tao.text("total_steps"), "total_steps");
  }
  tao.set("train.checkpoint_every", tao.text("num_steps_per_eval"), "num_steps_per_eval");
  tao.set("train.l1", tao.number("l1_weight_decay") / 2, "l1_weight_decay");  // TAO halves the sum.
  train.optimizer = OptimizerKind::kSgd;
  train.bias_gradient_scale = 2;
  train.schedule = train.decay_steps.empty() ? ScheduleKind::kConstant : ScheduleKind::kStep;
  if (train.decay_steps.size() != train.decay_levels.size()) {
    refuse("{} has {} levels, but learning_rate_steps has {} steps",
           tao.origin("learning_rate_decay_levels").place, train.decay_levels.size(),
           train.decay_steps.size());
  }
}

}  // namespace

std::span<const TaoField> tao_mask_rcnn_fields() { return kFields; }

void translate_mask_rcnn(TaoSpec& tao) {
  Spec& spec = tao.spec();
  spec.precision = tao.flag("use_amp") ? Precision::kAuto : Precision::kFp32;
  spec.data.aspect_buckets = false;
  spec.data.augment.horizontal_flip = tao.flag("data_config.augment_input_data") ? 0.5 : 0;
  translate_model(tao);
  translate_training(tao);
  for (const char* name :
       {"momentum", "maskrcnn_config.include_mask", "maskrcnn_config.rpn_box_loss_weight",
        "maskrcnn_config.fast_rcnn_box_loss_weight", "maskrcnn_config.mrcnn_weight_loss_mask"}) {
    if (!tao.has(name)) tao.warn(name, "is not given, so it is " + tao.text(name) + ", as in TAO");
  }
}

}  // namespace maskwright::spec_detail
