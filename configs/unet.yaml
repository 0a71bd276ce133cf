# Semantic segmentation from folders of images and masks, paired by name.
task: unet
data:
  train: {images: images/train, masks: masks/train}
  val: {images: images/val, masks: masks/val}
model:
  backbone: resnet18
