# The ViT-B baseline of He et al., "TransReID". model.patch_stride=12 overlaps the patches.
data:
  image_size: [256, 128]
  interpolation: bicubic
model:
  backbone: vit_base
  pretrained: google/vit-base-patch16-224
  pixel_mean: [127.5, 127.5, 127.5]
  pixel_std: [127.5, 127.5, 127.5]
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
