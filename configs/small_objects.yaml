# Large images with many small objects, such as aerial ones: cut into tiles, not shrunk.
data:
  train: {annotations: train.json, images: images}
  val: {annotations: val.json, images: images}
  tiles: {enabled: true}
  augment: {vertical_flip: 0.5}
model:
  detection: {max_detections: 300}
