path: ../set
train: [images/a, images/b]
val: val.txt
names:
  0: a
  1: b
