"""Arrays in, numbers out. Nothing here imports MindSpore."""
