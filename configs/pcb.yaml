# Six stripes, after Sun et al., "Beyond Part Models", trained as the strong baseline is.
base: resnet50.yaml
data:
  image_size: [384, 128]
model:
  parts: pcb
  embedding_size: 256
  neck: relu
  embedding: before
