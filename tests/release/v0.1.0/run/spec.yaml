version: 1
task: mask_rcnn
seed: 123
device: cpu
precision: auto
fast_path: true
data:
  train:
    annotations: /fixture/train.json
    images: /fixture/images
  val:
    annotations: /fixture/val.json
    images: /fixture/images
  image_size: [64, 64]
  interpolation: bilinear
  workers: 1
  aspect_buckets: true
  skip_crowd: false
  repeat_threshold: 0
  augment:
    horizontal_flip: 0.5
    vertical_flip: 0
    scale: [1, 1]
    color_jitter: 0
    brightness: 0
    copy_paste: 0
  tiles:
    enabled: false
    scale: 1
    overlap: 0.25
model:
  backbone: resnet10
  pretrained: /fixture/pruned.safetensors
  skip_pretrained: ""
  freeze_bn: false
  train_bn_affine: false
  freeze_blocks: []
  freeze_block_bn: true
  stride_in_1x1: false
  all_projections: false
  bn_epsilon: 1.0e-05
  bn_momentum: 0.1
  input_channels: 3
  pixel_mean: [123.675, 116.28, 103.53]
  pixel_std: [58.395, 57.12, 57.375]
  export_bgr: false
  enable_qat: false
  include_mask: true
  mask_resolution: 16
  rois_per_image: 32
  fpn:
    channels: 16
    min_level: 2
    max_level: 6
    norm: none
  anchors:
    scale: 4
    scales_per_octave: 1
    aspect_ratios: [[1.414, 0.707], [1, 1], [0.707, 1.414]]
    offset: 0.5
    round: false
  rpn:
    convs: 1
    positive_iou: 0.7
    negative_iou: 0.3
    anchors_per_image: 64
    positive_fraction: 0.5
    min_size: 0
    train_pre_nms_top_k: 200
    train_post_nms_top_k: 64
    train_nms_iou: 0.7
    test_pre_nms_top_k: 100
    test_post_nms_top_k: 32
    test_nms_iou: 0.7
    smooth_l1_beta: 0
    box_loss_weight: 1
  roi_align:
    sampling_ratio: 2
    aligned: true
    max_level: 5
  box_head:
    pool_size: 7
    convs: 0
    conv_channels: 256
    norm: none
    fcs: 2
    fc_channels: 32
    foreground_fraction: 0.25
    foreground_iou: 0.5
    background_iou_high: 0.5
    background_iou_low: 0
    delta_weights: [10, 10, 5, 5]
    loss: smooth_l1
    smooth_l1_beta: 0
    box_loss_weight: 1
  mask_head:
    convs: 2
    channels: 16
    norm: none
    loss_weight: 1
  detection:
    score_threshold: 0.05
    pre_nms_top_k: 64
    nms_iou: 0.5
    max_detections: 10
train:
  steps: 12
  examples_per_epoch: 0
  batch_size: 2
  accumulate: 1
  optimizer: adamw
  learning_rate: 0.001
  momentum: 0.9
  beta2: 0.999
  epsilon: 1.0e-08
  weight_decay: 0.05
  decay_norm_scale: false
  l1: 0
  bias_gradient_scale: 1
  clip_norm: 10
  ema: 0.9
  schedule: cosine
  warmup_steps: 2
  warmup_learning_rate: 0
  decay_steps: []
  decay_levels: []
  decay_period: 0
  decay_rate: 0.1
  final_level: 0
  sync_bn: true
  checkpoint_every: 3
  keep_checkpoints: 0
  evaluate_every: 4
  log_every: 1
  metric: ""
  max_bad_steps: 25
  peer_timeout: 600
  tensorboard: true
  distill:
    teacher: ""
    weight: 1
  early_stop:
    patience: 0
    min_gain: 0
evaluate:
  batch_size: 2
  max_images: 0
  max_detections: 100
