# Visible-infrared, after AGW (Ye et al.): 8 identities, each with 4 images of each modality.
base: resnet50.yaml
data:
  image_size: [288, 144]
  sampler: modality
  ids_per_batch: 8
  images_per_id: 8
model:
  modality_stems: true
  non_local: true
  pool: gem
loss:
  label_smoothing: 0
  triplet_weight: 0
  weighted_triplet_weight: 1
optimizer:
  name: sgd
  lr: 0.1
schedule:
  warmup_factor: 0.1
  milestones: [20, 50]
finetune:
  backbone_lr: 0.1
train:
  epochs: 80
