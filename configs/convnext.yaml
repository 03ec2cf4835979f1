# ConvNeXt-T under the strong baseline's head. As in its paper, it trains with AdamW and stochastic depth.
# It has not been trained to the end on a benchmark.
data:
  image_size: [256, 128]
  interpolation: bicubic
model:
  backbone: convnext_tiny
  pretrained: timm/convnext_tiny.fb_in22k
  drop_path: 0.1
loss:
  triplet_margin: null
optimizer:
  name: adamw
  lr: 1.0e-3
  weight_decay: 0.05
schedule:
  name: cosine
  warmup_epochs: 5
finetune:
  backbone_lr: 0.1
  bias_decay: 0
  norm_decay: 0
train:
  epochs: 60
