#include <maskwright/core/limits.h>
#include <maskwright/core/spec/fields.h>

namespace maskwright::spec_detail {
namespace {

constexpr double kNoEnd = std::numeric_limits<double>::infinity();
constexpr Range kAny;
constexpr Range kFromZero{0};
constexpr Range kFromOne{1};
constexpr Range kPositive{0, kNoEnd, true};
constexpr Range kShare{0, 1};
constexpr Range kSomeShare{0, 1, true};
constexpr Range kBelowOne{0, 1, false, true};
constexpr Range kChannels{1, 16384};
constexpr Range kLayers{0, 32};
constexpr Range kBoxes{1, 65536};
constexpr Range kExportedTopK{1, kMaxExportedTopK};
constexpr Range kBatch{1, 65536};

constexpr unsigned kFixed = 0;  // No trait.

class Table {
 public:
  std::vector<Field> rows;

  /// The rows that follow have keys that start with `prefix`, are for the tasks of `scope`, and
  /// have `traits` unless they state their own.
  void section(const char* prefix, unsigned traits, Scope scope = Scope::kAll) {
    prefix_ = prefix;
    traits_ = traits;
    scope_ = scope;
  }
  // Out of line, or the table takes many times as long to compile.
  [[gnu::noinline]] void add(const char* name, Slot slot, const Range& range, const char* text,
                             std::optional<unsigned> traits = std::nullopt) {
    rows.push_back({prefix_ + name, slot, range, text, scope_, traits.value_or(traits_)});
  }

 private:
  std::string prefix_;
  unsigned traits_ = 0;
  Scope scope_ = Scope::kAll;
};

// clang-format off
void add_source(Table& t, const char* prefix, DataSource& s, Scope scope) {
  // The training data may move: a resumed run compares its contents instead.
  constexpr unsigned kSource = kRunTime | kResumable | kQuiet;
  t.section(prefix, kSource, scope);
  t.add("annotations", &s.annotations, kAny, "A COCO JSON file. Beside `shards` it is the truth to score with.");
  t.add("images", &s.images, kAny, "The folder of the images.");
  t.add("shards", &s.shards, kAny, "A glob of TFRecord files, or their folder.");
  t.section(prefix, kSource, Scope::kUnet);
  t.add("masks", &s.masks, kAny, "A folder of masks, paired with `images` by name.");
  t.add("image_lists", &s.image_lists, kAny, "Text files with one image's path a line.");
  t.add("mask_lists", &s.mask_lists, kAny, "For each of `image_lists`, its masks, line for line.");
}

void add_data(Table& t, DataSpec& d) {
  add_source(t, "data.train.", d.train, Scope::kAll);
  t.section("data.train.", kRunTime | kResumable | kQuiet);
  t.add("more", &d.more_train, kAny, "Further training sources, joined by class name. `data.train: [A, B, C]` makes A the first and puts the others here.");
  add_source(t, "data.val.", d.val, Scope::kAll);
  add_source(t, "data.test.", d.test, Scope::kUnet);
  t.section("data.", kRunTime);
  t.add("image_size", &d.image_size, {16, 16384}, "Height and width of the network's input; multiples of 32 for Mask R-CNN.", kBakedByExport);
  t.add("split", &d.split, kBelowOne, "Without `data.val`: the share of the training images that is held out and scored.", kRunTime | kQuiet);
  t.add("split_seed", &d.split_seed, kAny, "Seeds which those are; `auto` is the pretrained run's, or else `seed`.", kRunTime | kQuiet);
  t.add("held_out", &d.held_out, kAny, "Without `data.val`: exactly these images are held out, by name. A run saves its split here.", kRunTime | kQuiet);
  t.add("interpolation", &d.interpolation, kAny, "How images are resized.");
  t.add("pixel_range", &d.pixel_range, {-1e30, 1e30}, "The samples that are black and white, for images of over 8 bits: one pair, or one for each channel. Empty is for 8-bit images.", kRunTime | kQuiet);
  t.add("channels", &d.channels, {0, kMaxStoredChannels - 1}, "Which of a file's channels to take, from 0; empty takes all.", kRunTime | kInherited | kQuiet);
  t.add("no_data", &d.no_data, kAny, "Samples that are no measurement, besides NaN and a TIFF's own value.", kRunTime | kInherited | kQuiet);
  t.add("pages_as_channels", &d.pages_as_channels, kAny, "A TIFF's pages are the channels of one image, and not images.", kRunTime | kInherited | kQuiet);
  t.add("trained_scale", &d.trained_scale, kPositive, "Set by training: the factor by which it resized the middle image. Tiles that are switched on later take it as their scale.", kOnlyTrains | kResumable | kQuiet);
  t.add("workers", &d.workers, {0, 1024}, "Loader threads; 0 follows the cores.", kRunTime | kResumable);
  t.section("data.", kRunTime, Scope::kMaskRcnn);
  t.add("aspect_buckets", &d.aspect_buckets, kAny, "Batch images of like shape and pad them less.");
  t.add("skip_crowd", &d.skip_crowd, kAny, "Drop crowd regions instead of ignoring what they cover.");
  t.add("repeat_threshold", &d.repeat_threshold, kShare, "Repeat images of classes seen in a smaller share of the images than this; 0 is off.");
  t.add("attributes", &d.attributes, kAny, "Numbers that annotations carry, by name, for a head of your own to learn.", kInherited | kQuiet);
  t.section("data.", kRunTime, Scope::kUnet);
  t.add("fit", &d.fit, kAny, "How an image of another shape fills the input.", kRunTime | kInherited);
  t.add("classes", &d.classes, {0, 65535}, "Each mask value's class, the class it merges into and its RGB colour. Empty takes the classes from the masks.");
  t.add("ignore_value", &d.ignore_value, {-1, 65535}, "The mask value that counts for nothing.");
  t.add("skip_missing", &d.skip_missing, kAny, "Drop listed pairs that lack a file.");

  AugmentSpec& a = d.augment;
  t.section("data.augment.", kRunTime);
  t.add("horizontal_flip", &a.horizontal_flip, kShare, "Probability of a left-right flip.");
  t.add("vertical_flip", &a.vertical_flip, kShare, "Probability of an upside-down flip.");
  t.add("scale", &a.scale, {0, 16, true}, "Least and greatest random factor on the size that fits; what overhangs is cropped at random.");
  t.add("color_jitter", &a.color_jitter, kShare, "Largest change of brightness, contrast and saturation.");
  t.add("brightness", &a.brightness, kShare, "Largest shift of all pixels, as a share of their range.");
  t.add("hue", &a.hue, {0, 0.5}, "Largest turn of the colours, as a share of the circle.", kRunTime | kQuiet);
  t.add("blur", &a.blur, {0, 32}, "Largest deviation of a blur in pixels, for half of the samples.", kRunTime | kQuiet);
  t.add("noise", &a.noise, kShare, "Largest deviation of noise as a share of the pixel range, for half of the samples.", kRunTime | kQuiet);
  t.add("rotation", &a.rotation, {0, 180}, "Largest angle in degrees; Mask R-CNN turns half of the samples.");
  t.section("data.augment.", kRunTime, Scope::kMaskRcnn);
  t.add("copy_paste", &a.copy_paste, kShare, "Probability of pasting in another image's objects.");
  t.add("quarter_turn", &a.quarter_turn, kShare, "Probability of a turn by 90, 180 or 270 degrees.", kRunTime | kQuiet);
  t.add("mosaic", &a.mosaic, kShare, "Probability of joining crops of four images.", kRunTime | kQuiet);
  t.section("data.augment.", kRunTime, Scope::kUnet);
  t.add("crop", &a.crop, kShare, "Probability of cropping and resizing back.");
  t.add("crop_ratio", &a.crop_ratio, {0, 0.5, false, true}, "Each edge of a crop moves in by up to this share.");

  t.section("data.tiles.", kRunTime);
  t.add("enabled", &d.tiles.enabled, kAny, "Cut images into tiles of `image_size` instead of shrinking them.");
  t.add("scale", &d.tiles.scale, {0, 16, true}, "Applied to an image before it is cut.");
  t.add("overlap", &d.tiles.overlap, {0, 0.9}, "The share of a tile that its neighbour repeats at inference.");
}

void add_model(Table& t, ModelSpec& m) {
  t.section("model.", kInherited);
  t.add("backbone", &m.backbone, kAny, "resnet10, resnet18, resnet34, resnet50, resnet101, convnext_atto to convnext_base, dinov2_small, dinov2_base, a UNet encoder, or one that your program registers.");
  t.add("pretrained", &m.pretrained, kAny, "imagenet, coco, none, a Hugging Face hub name, a safetensors file, or a Maskwright checkpoint or run folder.", kOnlyTrains);
  t.add("skip_pretrained", &m.skip_pretrained, kAny, "A regular expression: tensors of `pretrained` to leave out.", kOnlyTrains);
  t.add("freeze_bn", &m.freeze_bn, kAny, "BatchNorm's statistics, scale and shift stay as loaded.", kInherited | kOnlyTrains);
  t.add("train_bn_affine", &m.train_bn_affine, kAny, "Frees scale and shift of frozen BatchNorm, which is what TAO's `freeze_bn` means.", kInherited | kOnlyTrains);
  t.add("freeze_blocks", &m.freeze_blocks, {0, 4}, "Parts of the backbone that do not train: 0 is the stem, 1 to 4 the stages.", kInherited | kOnlyTrains);
  t.add("freeze_block_bn", &m.freeze_block_bn, kAny, "false freezes only those blocks' convolutions, as TAO does.", kInherited | kOnlyTrains);
  t.add("stride_in_1x1", &m.stride_in_1x1, kAny, "A ResNet bottleneck strides in its first convolution.", kInherited | kConvention);
  t.add("all_projections", &m.all_projections, kAny, "Every ResNet shortcut has a convolution.");
  t.add("bn_epsilon", &m.bn_epsilon, kSomeShare, "Added to BatchNorm's variance.", kInherited | kConvention);
  t.add("bn_momentum", &m.bn_momentum, kShare, "The weight of each batch in BatchNorm's statistics.");
  t.add("input_channels", &m.input_channels, {1, kMaxChannels}, "Unless named, as many as the training images have. 1 reads RGB as grey. Channel c has the mean and deviation c mod 3.");
  t.add("pixel_mean", &m.pixel_mean, kAny, "Taken from RGB values of 0 to 255.", kInherited | kConvention);
  t.add("pixel_std", &m.pixel_std, kPositive, "What they are then divided by.", kInherited | kConvention);
  t.add("export_bgr", &m.export_bgr, kAny, "The exported model takes BGR, as TAO's UNet does.");
  t.add("enable_qat", &m.enable_qat, kAny, "Train with INT8 rounding, and export the ranges learned.", kFixed);
  t.section("model.", kInherited, Scope::kMaskRcnn);
  t.add("preset", &m.preset, kAny, "A model and a recipe for the keys that are left open. `auto` is `balanced` on a GPU and `fast` on a CPU, but `none` in a spec that describes its model.", kInherited | kOnlyTrains | kQuiet);
  t.add("include_mask", &m.include_mask, kAny, "false leaves out the mask head and finds boxes only.");
  t.add("mask_resolution", &m.mask_resolution, {4, 512}, "A mask's side, a multiple of 4. Masks are pooled at half of it.");
  t.add("rois_per_image", &m.rois_per_image, kBoxes, "Proposals sampled to train the heads.", kInherited | kOnlyTrains);
  t.add("neck", &m.neck, kAny, "What makes the pyramid of the backbone's maps: fpn, or one that your program registers.", kInherited | kQuiet);
  t.add("heads", &m.heads, kAny, "Further ROI heads, each with its own keys: cascade, cascade2, fine_masks, mask_scoring, or one that your program registers.", kInherited | kQuiet);

  t.section("model.unet.", kInherited, Scope::kUnet);
  t.add("loss", &m.unet.loss, kAny, "`cross_dice_sum` adds the other two.");
  t.add("class_weights", &m.unet.class_weights, kFromZero, "One for each class; empty weighs them alike.", kFixed);
  t.add("activation", &m.unet.activation, kAny, "`sigmoid` is for two classes, in one output channel.");
  t.add("norm", &m.unet.norm, kAny, "Normalization in the decoder.");
  t.add("initializer", &m.unet.initializer, kAny, "How the decoder's weights start.");
}

void add_proposals(Table& t, ModelSpec& m) {
  t.section("model.fpn.", kInherited, Scope::kMaskRcnn);
  t.add("channels", &m.fpn.channels, kChannels, "The width of every pyramid level.");
  t.add("min_level", &m.fpn.min_level, {2, 5}, "The finest level. Level l has stride 2^l.");
  t.add("max_level", &m.fpn.max_level, {2, 8}, "The coarsest. Levels above 5 are subsampled from the one below.");
  t.add("norm", &m.fpn.norm, kAny, "Normalization of its convolutions.");

  AnchorSpec& a = m.anchors;
  t.section("model.anchors.", kInherited, Scope::kMaskRcnn);
  t.add("scale", &a.scale, {0, 1024, true}, "An anchor's side in strides of its level; 8 suits COCO.");
  t.add("scales_per_octave", &a.scales_per_octave, {1, 16}, "Anchor sizes on each level.");
  t.add("aspect_ratios", &a.aspect_ratios, {0, 1024, true}, "Width and height multipliers, a pair for each shape.");
  t.add("offset", &a.offset, kShare, "The centre's place in its cell; torchvision and detectron2 use 0.");
  t.add("round", &a.round, kAny, "Round half sizes to whole pixels, as torchvision does.");

  RpnSpec& r = m.rpn;
  t.section("model.rpn.", kInherited, Scope::kMaskRcnn);
  t.add("convs", &r.convs, kLayers, "3×3 convolutions before the predictions.");
  t.add("positive_iou", &r.positive_iou, kSomeShare, "An anchor that overlaps an object this much is positive, and so is each object's best.");
  t.add("negative_iou", &r.negative_iou, kShare, "An anchor that overlaps every object less is negative.");
  t.add("anchors_per_image", &r.anchors_per_image, kBoxes, "Anchors sampled for the loss.");
  t.add("positive_fraction", &r.positive_fraction, kSomeShare, "The largest share of those that is positive.");
  t.add("min_size", &r.min_size, kFromZero, "Proposals need sides longer than this, in input pixels.", kInherited | kBakedByExport);
  t.add("train_pre_nms_top_k", &r.train_pre_nms_top_k, kBoxes, "Proposals of each level that enter NMS in training.");
  t.add("train_post_nms_top_k", &r.train_post_nms_top_k, kBoxes, "Proposals kept over all levels in training.");
  t.add("train_nms_iou", &r.train_nms_iou, kShare, "The overlap above which NMS drops a proposal in training.");
  t.add("test_pre_nms_top_k", &r.test_pre_nms_top_k, kExportedTopK, "Proposals of each level that enter NMS at inference.", kInherited | kBakedByExport);
  t.add("test_post_nms_top_k", &r.test_post_nms_top_k, kExportedTopK, "Proposals kept over all levels at inference.", kInherited | kBakedByExport);
  t.add("test_nms_iou", &r.test_nms_iou, kShare, "The overlap above which NMS drops a proposal at inference.", kInherited | kBakedByExport);
  t.add("smooth_l1_beta", &r.smooth_l1_beta, kFromZero, "Where the box loss turns from square to linear; 0 is plain L1.");
  t.add("box_loss_weight", &r.box_loss_weight, kFromZero, "A factor on the box loss.");
}

void add_heads(Table& t, ModelSpec& m) {
  t.section("model.roi_align.", kInherited | kConvention, Scope::kMaskRcnn);
  t.add("sampling_ratio", &m.roi_align.sampling_ratio, {1, 8}, "Samples along each side of a bin.");
  t.add("aligned", &m.roi_align.aligned, kAny, "false keeps the half-pixel shift that torchvision's models learned.");
  t.add("max_level", &m.roi_align.max_level, {2, 8}, "The coarsest level that boxes are pooled from.");

  BoxHeadSpec& b = m.box_head;
  t.section("model.box_head.", kInherited, Scope::kMaskRcnn);
  t.add("pool_size", &b.pool_size, {1, 128}, "The side that a box is pooled to.");
  t.add("convs", &b.convs, kLayers, "3×3 convolutions before the linear layers.");
  t.add("conv_channels", &b.conv_channels, kChannels, "Their width.");
  t.add("norm", &b.norm, kAny, "Their normalization.");
  t.add("fcs", &b.fcs, kLayers, "Linear layers before the predictions.");
  t.add("fc_channels", &b.fc_channels, kChannels, "Their width.");
  t.add("foreground_fraction", &b.foreground_fraction, kSomeShare, "The largest share of `rois_per_image` that is foreground; these also train the mask head.");
  t.add("foreground_iou", &b.foreground_iou, kSomeShare, "A proposal that overlaps an object this much is foreground.");
  t.add("background_iou_high", &b.background_iou_high, kShare, "A proposal is background below this overlap.");
  t.add("background_iou_low", &b.background_iou_low, kShare, "A proposal below this overlap is not sampled.");
  t.add("delta_weights", &b.delta_weights, kPositive, "Scales of the x, y, width and height deltas.", kInherited | kConvention);
  t.add("loss", &b.loss, kAny, "The box loss.");
  t.add("smooth_l1_beta", &b.smooth_l1_beta, kFromZero, "Where `smooth_l1` turns from square to linear; 0 is plain L1.");
  t.add("box_loss_weight", &b.box_loss_weight, kFromZero, "A factor on the box loss.");

  t.section("model.mask_head.", kInherited, Scope::kMaskRcnn);
  t.add("convs", &m.mask_head.convs, kLayers, "3×3 convolutions before the upsampling.");
  t.add("channels", &m.mask_head.channels, kChannels, "Their width.");
  t.add("norm", &m.mask_head.norm, kAny, "Their normalization.");
  t.add("loss_weight", &m.mask_head.loss_weight, kFromZero, "A factor on the mask loss.");

  DetectionSpec& d = m.detection;
  t.section("model.detection.", kInherited | kBakedByExport, Scope::kMaskRcnn);
  t.add("score_threshold", &d.score_threshold, kShare, "Detections that score lower are dropped.");
  t.add("pre_nms_top_k", &d.pre_nms_top_k, kExportedTopK, "Pairs of a box and a class that enter NMS.");
  t.add("nms_iou", &d.nms_iou, kShare, "The overlap above which NMS drops a box of the same class.");
  t.add("max_detections", &d.max_detections, kExportedTopK, "For each image.");
}

void add_train(Table& t, TrainSpec& s) {
  t.section("train.", kOnlyTrains);
  t.add("steps", &s.steps, {1, 1e12}, "The length of the run.", kOnlyTrains | kResumable);
  t.add("epochs", &s.epochs, {0, 1e6, true}, "The length of the run where `steps` is not given.", kOnlyTrains | kResumable | kQuiet);
  t.add("examples_per_epoch", &s.examples_per_epoch, {0, 1e12}, "Images in an epoch for each GPU; 0 counts the training set.");
  t.add("batch_size", &s.batch_size, kBatch, "Images for each GPU.", kOnlyTrains | kResumable);
  t.add("accumulate", &s.accumulate, kBatch, "Batches whose gradients make one step.", kOnlyTrains | kResumable);
  t.add("optimizer", &s.optimizer, kAny, "`adam` adds weight decay to the gradient; `adamw` applies it apart.");
  t.add("learning_rate", &s.learning_rate, {0, 1e38}, "The rate after the warm-up.");
  t.add("layer_decay", &s.layer_decay, kSomeShare, "A factor on the rate for each stage or transformer block back from the backbone's end.", kOnlyTrains | kQuiet);
  t.add("momentum", &s.momentum, kBelowOne, "Of SGD; also Adam's beta1.");
  t.add("beta2", &s.beta2, kBelowOne, "Adam's decay of squared gradients.");
  t.add("epsilon", &s.epsilon, kPositive, "Added to Adam's divisor.");
  t.add("weight_decay", &s.weight_decay, kFromZero, "Not on biases and shifts.");
  t.add("decay_norm_scale", &s.decay_norm_scale, kAny, "Regularize BatchNorm's scale too, as TAO does.");
  t.add("l1", &s.l1, kFromZero, "Adds this times the weights' magnitudes to the loss, to prepare for pruning.");
  t.add("bias_gradient_scale", &s.bias_gradient_scale, kFromZero, "A factor on the gradients of biases and shifts; TAO uses 2.");
  t.add("clip_norm", &s.clip_norm, kFromZero, "The largest norm of the whole gradient; 0 is off.");
  t.add("ema", &s.ema, kBelowOne, "Decay of an average of the weights, which is what gets scored; 0 is off.");
  t.add("schedule", &s.schedule, kAny, "How the rate falls.");
  t.add("warmup_steps", &s.warmup_steps, kFromZero, "Steps over which the rate rises linearly.");
  t.add("warmup_learning_rate", &s.warmup_learning_rate, {0, 1e38}, "The rate that the warm-up starts from.");
  t.add("decay_steps", &s.decay_steps, kFromZero, "`step`: where the rate drops; empty drops at 2/3 and 8/9 of the run.");
  t.add("decay_levels", &s.decay_levels, kFromZero, "`step`: the share of `learning_rate` after each drop; not cumulative.");
  t.add("decay_period", &s.decay_period, kFromZero, "`cosine`, `exponential`: the period in steps; 0 is the whole run.");
  t.add("decay_rate", &s.decay_rate, kSomeShare, "`exponential`: the factor for each whole period.");
  t.add("final_level", &s.final_level, kShare, "`cosine`: the share of the rate that remains.");
  t.add("sync_bn", &s.sync_bn, kAny, "BatchNorm that trains takes its statistics over all GPUs.");
  t.add("checkpoint_every", &s.checkpoint_every, kFromOne, "Steps between checkpoints.", kOnlyTrains | kResumable);
  t.add("checkpoint_every_epochs", &s.checkpoint_every_epochs, {0, 1e6, true}, "Replaces `checkpoint_every` where given.", kOnlyTrains | kResumable | kQuiet);
  t.add("keep_checkpoints", &s.keep_checkpoints, kFromZero, "Earlier checkpoints kept beside the last and the best.", kOnlyTrains | kResumable);
  t.add("evaluate_every", &s.evaluate_every, kFromZero, "Steps between evaluations; 0 evaluates only at the end.", kOnlyTrains | kResumable);
  t.add("log_every", &s.log_every, kFromOne, "Steps between lines of `metrics.jsonl`.", kOnlyTrains | kResumable);
  t.add("metric", &s.metric, kAny, "The figure that picks the best checkpoint; empty is mask_AP, AP or mean_iou.");
  t.add("max_bad_steps", &s.max_bad_steps, kFromOne, "Steps in a row with a non-finite loss or gradient that stop the run.", kOnlyTrains | kResumable);
  t.add("peer_timeout", &s.peer_timeout, kFromOne, "Seconds to wait for another rank.", kOnlyTrains | kResumable);
  t.add("tensorboard", &s.tensorboard, kAny, "Write TensorBoard events.", kOnlyTrains | kResumable);
  t.add("exportable", &s.exportable, kAny, "false trains a model that cannot be pruned or exported, such as one with stock torch::nn layers.", kOnlyTrains | kResumable | kQuiet);
  t.section("train.distill.", kOnlyTrains);
  t.add("teacher", &s.distill.teacher, kAny, "A checkpoint with the same classes to learn from, such as the unpruned one.");
  t.add("weight", &s.distill.weight, kFromZero, "A factor on the distillation loss.");
  t.section("train.early_stop.", kOnlyTrains | kResumable);
  t.add("patience", &s.early_stop.patience, kFromZero, "Evaluations without a gain in `metric` before training stops; 0 is off.");
  t.add("min_gain", &s.early_stop.min_gain, kFromZero, "The least rise that counts as a gain.");
}

}  // namespace

std::vector<Field> fields_of(Spec& spec) {
  Table t;
  t.add("task", &spec.task, kAny, "Instance or semantic segmentation.", kInherited);
  t.add("seed", &spec.seed, kAny, "Seeds the first weights and every random draw.", kOnlyTrains);
  t.add("device", &spec.device, kAny, "auto, cpu, cuda or cuda:N.", kRunTime | kResumable);
  t.add("precision", &spec.precision, kAny, "`auto` is bf16 on GPUs that have it, fp16 with loss scaling on older ones and fp32 on the CPU. `fp8` needs an H100 or H200: it is bf16, but trains the wide 3 × 3 convolutions in 8 bits.", kRunTime | kResumable);
  t.add("fast_path", &spec.fast_path, kAny, "false runs stock LibTorch layers, with no fusion and no CUDA graph.", kRunTime | kResumable);
  add_data(t, spec.data);
  add_model(t, spec.model);
  add_proposals(t, spec.model);
  add_heads(t, spec.model);
  add_train(t, spec.train);
  t.section("evaluate.", kRunTime | kResumable);
  t.add("batch_size", &spec.evaluate.batch_size, kBatch, "Images run at once.");
  t.add("max_images", &spec.evaluate.max_images, kFromZero, "Score only the first so many; 0 is all.");
  t.add("max_detections", &spec.evaluate.max_detections, kFromOne,
        "Detections that count for each image and class; COCO takes 100.");
  t.add("boundary", &spec.evaluate.boundary, kAny, "Also score the masks' boundaries.",
        kRunTime | kResumable | kQuiet);
  return std::move(t.rows);
}
// clang-format on

}  // namespace maskwright::spec_detail

bool maskwright::has_trait(std::string_view key, KeyTrait trait) {
  static Spec any;
  static const std::vector<spec_detail::Field> fields = spec_detail::fields_of(any);
  const spec_detail::Field* field = spec_detail::find_field(fields, key);
  return field != nullptr && (field->traits & trait) != 0;
}
