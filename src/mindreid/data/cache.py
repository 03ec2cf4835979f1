"""The cache keeps decoded training images in one nameless temporary file, shared by a host's ranks.

The system keeps as much of it in memory as fits, and frees it when the job ends, however that happens.
"""

import os
import secrets
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from mindreid.config.data import DataConfig
from mindreid.data.image_info import stamp_of
from mindreid.data.images import Crop, load_image

_STAMP_BYTES = 64


class ImageCache:
    """Processes that give the same `token` share a cache. `wait_for_all` returns once all have opened it."""

    def __init__(
        self, data: DataConfig, token: str | None = None, wait_for_all: Callable[[], object] = lambda: None
    ) -> None:
        self._data = data
        path = Path(tempfile.gettempdir(), f"mindreid-{token or secrets.token_hex()}")
        self._file = os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "r+b", 0)
        budget = min(data.cache_mb * 2**20, shutil.disk_usage(path.parent).free // 2)
        self._slot_bytes = _STAMP_BYTES + data.image_size[0] * data.image_size[1] * 3
        self._slots = budget // self._slot_bytes
        try:
            wait_for_all()
        finally:
            path.unlink(missing_ok=True)

    def load(self, index: int, crop: Crop) -> np.ndarray:
        """`index` must always name the same crop. A file that has changed is decoded afresh."""
        if index >= self._slots:
            return load_image(crop, self._data)
        descriptor, start = self._file.fileno(), index * self._slot_bytes
        stamp, stored = (
            stamp_of(crop.path).encode().ljust(_STAMP_BYTES),
            os.pread(descriptor, _STAMP_BYTES, start),
        )
        if stored == stamp:
            pixels = os.pread(descriptor, self._slot_bytes - _STAMP_BYTES, start + _STAMP_BYTES)
            return np.frombuffer(pixels, np.uint8).reshape(*self._data.image_size, 3)
        image = load_image(crop, self._data)
        # A slot is filled once, its stamp last, so that no reader meets half an image.
        if not stored.strip(b"\0"):
            with suppress(OSError):  # a full disk only costs the time again
                if os.pwrite(descriptor, image.data, start + _STAMP_BYTES) == image.nbytes:
                    os.pwrite(descriptor, stamp, start)
        return image

    def close(self) -> None:
        self._file.close()
