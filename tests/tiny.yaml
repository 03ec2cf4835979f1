base: ../configs/resnet18.yaml
data:
  image_size: [32, 16]
  ids_per_batch: 4
  images_per_id: 2
augment:
  pad: 1
model:
  backbone: resnet10
  pretrained: null
schedule:
  warmup_epochs: 0.5
train:
  epochs: 2
  log_every: 1
