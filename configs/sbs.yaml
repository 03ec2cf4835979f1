# fast-reid's "stronger baseline", with IBN. The epochs of warm-up and freezing are its steps on Market-1501.
base: resnet50.yaml
data:
  image_size: [384, 128]
  interpolation: bicubic
  ids_per_batch: 4
  images_per_id: 16
augment:
  autoaugment: 0.1
  erase_area: [0.02, 0.33]
model:
  pretrained: weights/resnet50_ibn_a  # IBN-Net's, through `mindreid import`
  stem: fastreid
  ibn: true
  non_local: true
  pool: gem
  classifier: circle
  classifier_scale: 64
  classifier_margin: 0.35
  classifier_std: 0.01
loss:
  features: after
  triplet_margin: null
schedule:
  name: cosine
  warmup_factor: 0.1
  flat_epochs: 30
  final_factor: 0.002
finetune:
  freeze_epochs: 5
train:
  epochs: 60
