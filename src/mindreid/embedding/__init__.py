"""This package turns images into embeddings. It imports MindSpore only for a file that needs it."""

from mindreid.embedding.embedder import Embedder, open_embedder
from mindreid.storage.any_model import read_card, store_threshold

__all__ = ["Embedder", "open_embedder", "read_card", "store_threshold"]
