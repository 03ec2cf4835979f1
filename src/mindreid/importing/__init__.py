"""Turns PyTorch checkpoints into runs. Each source gives the recipe's keys, and the weights under our names."""
