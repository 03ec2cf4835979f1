"""A regular package, so that a peer's own `tests` on PYTHONPATH cannot take its place."""
