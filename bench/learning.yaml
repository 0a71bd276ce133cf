# The model of speed.yaml while it really learns: ImageNet weights and the default recipe.
# bench/with-data gives it the data.
data:
  image_size: [832, 1344]
  repeat_threshold: 0
model:
  backbone: resnet50
  pretrained: timm/resnet50.a1_in1k
  freeze_bn: true
  freeze_blocks: [0, 1]
  anchors: {scale: 8, aspect_ratios: [[1.414, 0.707], [1, 1], [0.707, 1.414]]}
train:
  steps: 800
  batch_size: 8
