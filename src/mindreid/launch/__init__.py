"""Starts ranks, watches them, and ends them. Nothing here imports MindSpore."""
