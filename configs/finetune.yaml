# For a small dataset of one's own. It does best from a trained model: add model.pretrained=RUN, and the
# network and the image size, which this recipe leaves out, become that run's.
data:
  ids_per_batch: 8
augment:
  jitter: 0.5
model:
  pretrained: timm/resnet50.tv_in1k
  classifier_std: 0.01
optimizer:
  lr: 1.0e-3
schedule:
  name: cosine
  warmup_epochs: 2
  warmup_factor: 0.1
finetune:
  backbone_lr: 0.1
  freeze_epochs: 2
  freeze_stages: 2
  average: 0.99
train:
  epochs: 30
