"""Turns PyTorch checkpoints into runs. Each source gives recipe keys, and weights under our names."""
