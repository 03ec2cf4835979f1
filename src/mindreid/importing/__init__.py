"""PyTorch checkpoints become runs. Each source gives recipe keys, and weights under our names."""
