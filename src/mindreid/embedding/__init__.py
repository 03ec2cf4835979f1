"""Images in, embeddings out."""

from mindreid.embedding.embedder import Embedder

__all__ = ["Embedder"]
