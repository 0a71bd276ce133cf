task: unet  # A comment.
seed: 1
data:
  train: {images: "a b", masks: 'c'}
  val: &val {annotations: val.json, images: images}
  test: *val
  image_size: [64, 96]
  classes:
    - {name: "sky", value: 0, color: [0, 0, 255]}
    - {name: road, value: 1, maps_to: sky}
model: {backbone: resnet10, freeze_blocks: [0], anchors: {aspect_ratios: [[1, 1], [1.4, 0.7]]}}
train: {steps: 10, learning_rate: 1e-4, batch_size: auto, tensorboard: false}
