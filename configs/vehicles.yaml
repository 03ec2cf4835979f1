# fast-reid's SBS for VeRi-776. Colour tells vehicles apart, so nothing here changes the hue or drops it:
# that rules out AutoAugment, which inverts and solarises. The data needs cameras.
base: sbs.yaml
data:
  image_size: [256, 256]
  sampler: camera
augment:
  autoaugment: 0
optimizer:
  name: sgd
  lr: 0.01
schedule:
  warmup_epochs: 5
  final_factor: 0.0077
