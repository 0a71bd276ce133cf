# What bench/unet_peer.py trains, setting for setting. bench/with-data gives it the data.
task: unet
data:
  image_size: [320, 320]
  augment:
    horizontal_flip: 0.5
    vertical_flip: 0.5
    scale: [1, 1]
    color_jitter: 0
model:
  backbone: resnet18
  pretrained: timm/resnet18.a1_in1k
  freeze_bn: false
  freeze_blocks: []
  unet:
    loss: cross_dice_sum
train:
  steps: 600
  batch_size: 8
  optimizer: adamw
  learning_rate: 0.001
  weight_decay: 0.05
  schedule: cosine
  warmup_steps: 50
  clip_norm: 10
  ema: 0
  evaluate_every: 0
