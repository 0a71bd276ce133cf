# The smallest Mask R-CNN that still learns. The fixtures copy it beside the generated shapes.
device: cpu
data:
  train: {annotations: train.json, images: images}
  val: {annotations: val.json, images: images}
  image_size: [64, 64]
  augment: {scale: [1, 1], color_jitter: 0, copy_paste: 0}
  workers: 1
model:
  backbone: resnet10
  pretrained: none
  mask_resolution: 16
  rois_per_image: 32
  fpn: {channels: 16}
  anchors: {scale: 4}
  rpn:
    anchors_per_image: 64
    train_pre_nms_top_k: 200
    train_post_nms_top_k: 64
    test_pre_nms_top_k: 100
    test_post_nms_top_k: 32
  box_head: {fc_channels: 32}
  mask_head: {convs: 2, channels: 16}
  detection: {pre_nms_top_k: 64, max_detections: 10}
train:
  steps: 2
  batch_size: 2
  optimizer: adamw
  learning_rate: 0.001
  ema: 0
  evaluate_every: 0
