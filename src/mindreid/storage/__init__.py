"""The stored format. Nothing here imports MindSpore."""
