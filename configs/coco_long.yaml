# The long recipe: ResNet-50 FPN from scratch with large-scale jitter, 400 epochs of COCO.
# Aims at detectron2's published 47.4 AP and 42.5 mask AP. Not reproduced here.
# The global batch is 64: run it with `--gpus 8`.
data:
  train: {annotations: coco/annotations/instances_train2017.json, images: coco/train2017}
  val: {annotations: coco/annotations/instances_val2017.json, images: coco/val2017}
  image_size: [1024, 1024]
  augment: {scale: [0.1, 2], color_jitter: 0, copy_paste: 0}
  repeat_threshold: 0
model:
  backbone: resnet50
  pretrained: none
  fpn: {norm: batch}
  anchors: {scale: 8, aspect_ratios: [[1.414, 0.707], [1, 1], [0.707, 1.414]]}
  rpn: {convs: 2}
  box_head: {convs: 4, fcs: 1, norm: batch}
  mask_head: {norm: batch}
train:
  steps: 737500
  batch_size: 8
  optimizer: sgd
  learning_rate: 0.1
  weight_decay: 0.00004
  schedule: step
  decay_steps: [655556, 710184]
  decay_levels: [0.1, 0.01]
  warmup_steps: 500
  ema: 0
