"""This package reads datasets into one sample table, and makes uint8 batches. It never imports MindSpore."""
