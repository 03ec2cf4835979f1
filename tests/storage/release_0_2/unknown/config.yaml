data:
  image_size:
  - 32
  - 16
  interpolation: bicubic
  ids_per_batch: 4
  images_per_id: 2
  sampler: identity
  folders: null
  variant: null
  test_fraction: 0.25
  validation_fraction: 0.0
  split_seed: 0
  train_on_all: false
  score_on: auto
  match_same_camera: false
  workers: 2
  cache_mb: 16384
augment:
  flip: 0.5
  pad: 1
  erase: 0.5
  erase_area:
  - 0.02
  - 0.33
  jitter: 0.0
  brightness: 0.2
  contrast: 0.15
  saturation: 0.1
  hue: 0.0
  greyscale: 0.0
  autoaugment: 0.0
model:
  backbone: resnet10
  pretrained: null
  pixel_mean:
  - 123.675
  - 116.28
  - 103.53
  pixel_std:
  - 58.395
  - 57.12
  - 57.375
  last_stride: 1
  stem: torchvision
  ibn: false
  non_local: false
  modality_stems: false
  patch_stride: null
  drop_path: 0.0
  pool: average
  parts: none
  stripes: 6
  embedding_size: null
  neck: centred
  embedding: after
  classifier: linear
  classifier_scale: 30.0
  classifier_margin: 0.35
  classifier_std: 0.01
loss:
  identity_weight: 1.0
  label_smoothing: 0.1
  focal_weight: 0.0
  focal_gamma: 2.0
  features: before
  triplet_weight: 1.0
  triplet_margin: 0.3
  triplet_distance: euclidean
  unit_triplet_weight: 0.0
  unit_triplet_margin: 0.3
  weighted_triplet_weight: 0.0
  centre_weight: 0.0
  centre_lr: 0.5
  circle_weight: 0.0
  circle_margin: 0.25
  circle_scale: 128.0
  pair_weight: 0.0
  pair_positive_margin: 1.0
  pair_negative_margin: 0.3
optimizer:
  name: adam
  lr: 0.0007
  weight_decay: 0.0005
  momentum: 0.9
  clip_norm: null
schedule:
  name: cosine
  warmup_epochs: 0.5
  warmup_factor: 0.1
  milestones:
  - 40.0
  - 70.0
  gamma: 0.1
  flat_epochs: 0.0
  final_factor: 0.001
finetune:
  backbone_lr: 1.0
  head_lr: 1.0
  bias_lr: 1.0
  norm_lr: 1.0
  backbone_decay: 1.0
  head_decay: 1.0
  bias_decay: 1.0
  norm_decay: 1.0
  freeze_epochs: 0.0
  freeze_stages: 0
  freeze_statistics: false
  average: null
train:
  epochs: 2
  max_steps: null
  seed: 0
  precision: auto
  loss_scale: 65536.0
  dynamic_loss_scale: true
  log_every: 1
  checkpoint_every: null
  checkpoint_minutes: 10.0
  keep_checkpoints: 2
  evaluate: true
  summaries: true
  tensorboard: false
  deterministic: false
  profile_steps: 0
parallel:
  global_mining: true
  global_backbone_statistics: true
  global_neck_statistics: true
  shard_classifier: false
device:
  layers: auto
  jit_level: O0
