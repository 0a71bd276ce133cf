# ResNet-50 FPN as the peers train it. bench/with-data gives it the data.
data:
  image_size: [832, 1344]
  augment: {scale: [1, 1], color_jitter: 0, copy_paste: 0}
  repeat_threshold: 0
model:
  backbone: resnet50
  pretrained: none
  freeze_bn: true
  freeze_blocks: [0, 1]
  anchors: {scale: 8, aspect_ratios: [[1.414, 0.707], [1, 1], [0.707, 1.414]]}
  detection: {score_threshold: 0.001} # So that a barely trained model gives 100 detections.
train:
  steps: 300
  batch_size: 8
  optimizer: sgd
  learning_rate: 0.01
  ema: 0
