# The 1x recipe: ResNet-50 FPN, 12 epochs of COCO at a global batch of 16.
# Aims at detectron2's published 38.6 AP and 35.2 mask AP. Not reproduced here.
# With `--gpus 2`, set train.accumulate=1.
data:
  train: {annotations: coco/annotations/instances_train2017.json, images: coco/train2017}
  val: {annotations: coco/annotations/instances_val2017.json, images: coco/val2017}
  image_size: [832, 1344]
  augment: {scale: [0.77, 1], color_jitter: 0, copy_paste: 0}
  repeat_threshold: 0
model:
  backbone: resnet50
  pretrained: timm/resnet50.tv_in1k # The classic weights, which suit SGD.
  freeze_bn: true
  freeze_blocks: [0, 1]
  anchors: {scale: 8, aspect_ratios: [[1.414, 0.707], [1, 1], [0.707, 1.414]]}
train:
  steps: 90000
  batch_size: 8
  accumulate: 2
  optimizer: sgd
  learning_rate: 0.02
  weight_decay: 0.0001
  schedule: step
  warmup_steps: 1000
  ema: 0
