# What scripts/quickstart FOLDER trains without a GPU: a first look, not the best that the data allows.
data:
  train: {annotations: train.json, images: images}
  val: {annotations: val.json, images: images}
  image_size: [256, 256]
  augment: {scale: [0.8, 1.2], color_jitter: 0, copy_paste: 0}
model:
  backbone: resnet18
  rois_per_image: 48
  fpn: {channels: 64}
  rpn:
    train_pre_nms_top_k: 500
    train_post_nms_top_k: 200
  box_head: {fc_channels: 256}
  mask_head: {convs: 2, channels: 64}
train:
  steps: 600
  batch_size: 2
  optimizer: adamw
  learning_rate: 0.0002
  ema: 0
  evaluate_every: 0
