# The strong baseline with centre loss.
base: resnet50.yaml
loss:
  centre_weight: 5.0e-4
