"""Folders -> one sample table -> a batch plan -> uint8 batches. Nothing here imports MindSpore."""
