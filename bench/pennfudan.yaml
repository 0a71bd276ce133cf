# The recipe of the peers' runs: ResNet-18 at 512 x 512, SGD with two drops, flips alone.
# bench/with-data gives it the data.
data:
  image_size: [512, 512]
  augment: {scale: [1, 1], color_jitter: 0, copy_paste: 0}
model:
  backbone: resnet18
  pretrained: timm/resnet18.tv_in1k
  anchors: {scale: 8, aspect_ratios: [[1.414, 0.707], [1, 1], [0.707, 1.414]]}
train:
  steps: 1000
  batch_size: 8
  optimizer: sgd
  learning_rate: 0.01
  weight_decay: 0.0001
  schedule: step
  warmup_steps: 100
  ema: 0
  evaluate_every: 0
