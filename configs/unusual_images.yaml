# Images unlike ImageNet's and with no "up", such as micrographs: nothing stays frozen.
data:
  train: {annotations: train.json, images: images}
  val: {annotations: val.json, images: images}
  augment: {vertical_flip: 0.5}
model:
  freeze_bn: false
  freeze_blocks: []
  mask_resolution: 56
