"""A perceptual hash has 256 bits that change little when an image is saved again, scaled or shifted.

It is a SimHash of a 16 x 16 thumbnail's clipped gradients. Unlike the signs that pHash and dHash keep, these
count for nothing in flat areas, so that drawings and plain backgrounds do not hash as noise. Models store
these hashes, so the definition must not change.
"""

import hashlib
from functools import cache

import numpy as np

SIDE = 16
HASH_BYTES = 32
NO_HASHES = np.zeros((0, HASH_BYTES), np.uint8)

_AT_ONCE = 4096
_SEARCH_ROUNDS, _SEARCH_WINDOW = 32, 2
_MOST_PAIRS_COMPARED = 2**24  # up to this many, the search is exact
_BITS_SET = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).sum(1, dtype=np.uint8)


def edges(grey: np.ndarray, knee: float) -> np.ndarray:
    """Returns the gradients of float images [N, H, W], clipped at `knee` times each image's contrast."""
    steps = np.concatenate([np.diff(grey, axis=axis).reshape(len(grey), -1) for axis in (1, 2)], 1)
    return np.clip(steps / (knee * grey.std((1, 2))[:, None] + 1e-6), -1, 1)


@cache
def _planes() -> np.ndarray:
    """Returns random signs that depend on no library's generator."""
    stream = hashlib.shake_256(b"mindreid").digest(2 * SIDE * (SIDE - 1) * HASH_BYTES)
    return _signs(np.frombuffer(stream, np.uint8).reshape(-1, HASH_BYTES))


def _signs(hashes: np.ndarray) -> np.ndarray:
    return np.unpackbits(hashes, axis=1).astype(np.float32) * 2 - 1


def hash_thumbnails(thumbnails: np.ndarray) -> np.ndarray:
    """Hashes uint8 [N, SIDE, SIDE] to [N, HASH_BYTES]. A blank image gets zeros, which is no hash."""
    hashes = np.zeros((len(thumbnails), HASH_BYTES), np.uint8)
    for first in range(0, len(thumbnails), _AT_ONCE):
        grey = thumbnails[first : first + _AT_ONCE].astype(np.float32)
        bits = (edges(grey, 0.25) @ _planes() > 0) & (grey.std((1, 2)) >= 1)[:, None]
        hashes[first : first + _AT_ONCE] = np.packbits(bits, axis=1)
    return hashes


def distinct(*hashes: np.ndarray) -> np.ndarray:
    """Returns each hash of these tables once, in order."""
    rows = np.unique(as_keys(np.concatenate(hashes))).view(np.uint8).reshape(-1, HASH_BYTES)
    return rows[rows.any(1)]


def as_keys(hashes: np.ndarray) -> np.ndarray:
    """Views each row as one value, for NumPy's set functions."""
    return np.ascontiguousarray(hashes).view(f"V{HASH_BYTES}").ravel()


def distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns the Hamming distance of every pair."""
    return (8 * HASH_BYTES - _signs(first) @ _signs(second).T) / 2


def _nearest_by_sorting(wanted: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Charikar's search: near hashes often sort side by side, once their bytes are shuffled alike."""
    rows, gaps = np.zeros(len(wanted), int), np.full(len(wanted), 8 * HASH_BYTES)
    generator = np.random.RandomState(0)
    for _ in range(_SEARCH_ROUNDS):
        chosen = generator.permutation(HASH_BYTES)[:8]
        keys, sought = (each[:, chosen].copy("C").view("<u8").ravel() for each in (known, wanted))
        order = np.argsort(keys)
        places = np.searchsorted(keys[order], sought)
        for offset in range(-_SEARCH_WINDOW, _SEARCH_WINDOW):
            tried = order[np.clip(places + offset, 0, len(known) - 1)]
            found = _BITS_SET[known[tried] ^ wanted].sum(1, dtype=int)
            rows, gaps = np.where(found < gaps, tried, rows), np.minimum(found, gaps)
    return rows, gaps


def nearest(wanted: np.ndarray, known: np.ndarray, most_bits: int) -> list[tuple[int, int]]:
    """Pairs rows of `wanted` with their nearest row of `known`, where at most `most_bits` differ."""
    own, theirs = (np.flatnonzero(each.any(1)) for each in (wanted, known))
    if not (len(own) and len(theirs)):
        return []
    if len(own) * len(theirs) <= _MOST_PAIRS_COMPARED and max(len(own), len(theirs)) <= 16 * _AT_ONCE:
        table = distances(wanted[own], known[theirs])
        rows, gaps = table.argmin(1), table.min(1)
    else:
        rows, gaps = _nearest_by_sorting(wanted[own], known[theirs])
    is_near = gaps <= most_bits
    return list(zip(own[is_near].tolist(), theirs[rows[is_near]].tolist(), strict=True))
