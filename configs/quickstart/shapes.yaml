# What scripts/quickstart trains on generated shapes: small enough to learn on two CPU cores.
data:
  train: {annotations: train.json, images: images}
  val: {annotations: val.json, images: images}
  image_size: [96, 96]
  augment: {scale: [1, 1], color_jitter: 0, copy_paste: 0}
model:
  backbone: resnet10
  pretrained: none
  rois_per_image: 32
  fpn: {channels: 32}
  anchors: {scale: 4}
  rpn:
    train_pre_nms_top_k: 300
    train_post_nms_top_k: 100
    test_pre_nms_top_k: 200
    test_post_nms_top_k: 64
  box_head: {fc_channels: 128}
  mask_head: {convs: 2, channels: 32}
  detection: {pre_nms_top_k: 128, max_detections: 20}
train:
  steps: 600
  batch_size: 4
  optimizer: adamw
  learning_rate: 0.002
  ema: 0
  evaluate_every: 0
