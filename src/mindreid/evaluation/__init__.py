"""This package checks data, finds the held-out images, looks for leaks, and embeds a split."""
