# Square crops, and no mirroring, since an animal's two flanks differ. Do not score it with --flip.
data:
  image_size: [224, 224]
  interpolation: bicubic
augment:
  flip: 0
  jitter: 0.5
  erase: 0.25
model:
  backbone: dinov2_small
  pretrained: facebook/dinov2-small
  drop_path: 0.1
  classifier: arcface
  classifier_margin: 0.3
  classifier_std: 0.01
loss:
  triplet_margin: null
optimizer:
  name: adamw
  lr: 5.0e-4
  weight_decay: 0.05
schedule:
  name: cosine
  warmup_epochs: 3
finetune:
  backbone_lr: 0.1
  bias_decay: 0
  norm_decay: 0
train:
  epochs: 40
