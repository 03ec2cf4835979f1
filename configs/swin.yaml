# Swin-T, with the settings that He et al., "TransReID", use for a transformer from ImageNet weights.
# It has not been trained to the end on a benchmark.
data:
  image_size: [256, 128]
  interpolation: bicubic
model:
  backbone: swin_tiny
  pretrained: timm/swin_tiny_patch4_window7_224.ms_in1k
  drop_path: 0.1
loss:
  label_smoothing: 0
  triplet_margin: null
optimizer:
  name: sgd
  lr: 0.008
  weight_decay: 1.0e-4
  clip_norm: 5
schedule:
  name: cosine
  warmup_epochs: 5
  final_factor: 0.002
