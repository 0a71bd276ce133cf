# What scripts/quickstart FOLDER trains on a GPU. All that is not named here follows the data.
data:
  train: {annotations: train.json, images: images}
  val: {annotations: val.json, images: images}
