# A few hundred labelled photos. All else is chosen from the data.
data:
  train: {annotations: train.json, images: images}
  val: {annotations: val.json, images: images}
