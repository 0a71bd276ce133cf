task: unet
device: cpu
data:
  train: {images: images/train, masks: masks/train}
  val: {images: images/val, masks: masks/val}
  image_size: [64, 64]
model: {backbone: resnet10, pretrained: none, freeze_bn: false, freeze_blocks: []}
train: {steps: 2, batch_size: 4, optimizer: adamw, learning_rate: 0.003, ema: 0, evaluate_every: 0}
