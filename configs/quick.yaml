# The best model in minutes on a small machine. Its settings were chosen on identities held out of
# Market-1501's training split.
base: resnet18.yaml
model:
  pool: gem
  classifier: circle
  classifier_scale: 64
  classifier_margin: 0.35
loss:
  features: after
  triplet_margin: null
optimizer:
  lr: 1.0e-3
schedule:
  warmup_epochs: 0.5
finetune:
  head_lr: 3
  freeze_stages: 2
train:
  epochs: 12
