# fast-reid's version of the strong baseline, made small and short enough for a CPU.
base: resnet50.yaml
data:
  image_size: [128, 64]
  interpolation: bicubic
augment:
  pad: 5
  erase_area: [0.02, 0.33]
model:
  backbone: resnet18
  pretrained: timm/resnet18.tv_in1k
  classifier_std: 0.01
optimizer:
  lr: 7.0e-4
schedule:
  name: cosine
  warmup_epochs: 2
  warmup_factor: 0.1
train:
  epochs: 20
