"""Backbones, the neck, classifiers and foreign weights."""
