# The strong baseline on eight cards, with 32 images on each. Mining and the neck stay global.
base: resnet50.yaml
data:
  ids_per_batch: 64
optimizer:
  lr: 1.4e-3
parallel:
  global_backbone_statistics: false
