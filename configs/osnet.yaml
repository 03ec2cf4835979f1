# OSNet x1.0 with torchreid's settings for fine-tuning, but with Adam for AMSGrad, and batches by identity.
data:
  image_size: [256, 128]
augment:
  pad: 0
  erase: 0
model:
  backbone: osnet_x1_0
  pretrained: weights/osnet_x1_0  # torchreid's, through `mindreid import`
  embedding_size: 512
  neck: relu
  classifier_std: 0.01
loss:
  triplet_weight: 0
optimizer:
  lr: 1.5e-3
schedule:
  name: cosine
  warmup_epochs: 0
finetune:
  freeze_epochs: 10
train:
  epochs: 250
