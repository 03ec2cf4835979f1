# The strong baseline of Luo et al., "Bag of Tricks and a Strong Baseline for Deep Person Re-identification".
# Keys that are not here have the defaults in docs/configuration.md.
data:
  image_size: [256, 128]
  ids_per_batch: 16
  images_per_id: 4
model:
  backbone: resnet50
  pretrained: timm/resnet50.tv_in1k
  # Stated, so that a trained model given as model.pretrained does not bring its own.
  last_stride: 1
  pool: average
  parts: none
  embedding_size: null
  neck: centred
  embedding: after
optimizer:
  name: adam
  lr: 3.5e-4
schedule:
  name: steps
  warmup_epochs: 10
  milestones: [40, 70]
train:
  epochs: 120
