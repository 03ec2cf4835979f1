# The multiple granularity network of Wang et al., as fast-reid trains it.
base: sbs.yaml
model:
  non_local: false
  parts: mgn
  embedding_size: 256
