"""The held-out images, the leak check, and the score of a model."""
