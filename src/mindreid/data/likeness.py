"""This module compares the pixels of two images whose hashes are near, as a hash also pairs lookalikes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from PIL import Image

from mindreid.data.hashing import edges
from mindreid.data.image_info import THREADS
from mindreid.data.images import Box, Crop, preview
from mindreid.data.prefetch import prefetch
from mindreid.errors import UserError

_SIDE, _GRID, _COLOUR_GRID = 64, 32, 4
_PAIRS_AT_ONCE = 4096
_MOST_SHIFT = 0.1  # of a side
_NEAR_KNEE, _COPY_KNEE = 0.1, 0.25

# Least correlations of the grey levels and of the edges, and greatest differences in levels of 255.
_NEAR_GREYS, _NEAR_EDGES, _NEAR_COLOUR = 0.93, 0.55, 24
_COPY_EDGES, _COPY_GREY, _COPY_COLOUR = 0.55, 16, 12


def _small_images(crops: Iterable[Crop]) -> dict[Crop, Image.Image]:
    """Each file is decoded once. One that has just become unreadable is left out."""
    boxes: dict[str, list[Box | None]] = defaultdict(list)
    for path, box in dict.fromkeys(crops):
        boxes[path].append(box)

    def read(path: str) -> dict[Crop, Image.Image]:
        try:
            parts = preview(path, boxes[path], _SIDE).parts
        except UserError:
            return {}
        return {Crop(path, box): part for box, part in zip(boxes[path], parts, strict=True)}

    return {crop: image for found in prefetch(read, boxes, THREADS) for crop, image in found.items()}


def _on_one_grid(images: Iterable[Image.Image], mode: str, side: int) -> np.ndarray:
    """Resizes both images to one grid, as fine as the coarser image allows."""
    images = [image.convert(mode) for image in images]
    size = min(side, *(image.width for image in images)), min(side, *(image.height for image in images))
    return np.array(
        [np.asarray(image.resize(size, Image.Resampling.BILINEAR)) for image in images], np.float32
    )


def _cosine(pair: np.ndarray) -> float:
    first, second = pair.reshape(2, -1)
    return float(first @ second / (np.sqrt((first @ first) * (second @ second)) + 1e-9))


def _centred(greys: np.ndarray) -> np.ndarray:
    return greys - greys.mean((1, 2), keepdims=True)


def _colour_differences(first: Image.Image, second: Image.Image) -> np.ndarray:
    """Compares only brightness if either image is grey, since it may have been saved so."""
    colours = _on_one_grid((first, second), "RGB", _COLOUR_GRID)
    if np.ptp(colours, axis=3).max((1, 2)).min() <= 2:
        colours = _on_one_grid((first, second), "L", _COLOUR_GRID)
    return np.abs(colours[0] - colours[1])


def _aligned(first: Image.Image, second: Image.Image) -> np.ndarray:
    """Returns the grey levels of what both images show, after the small shift that fits them best."""
    greys = _on_one_grid((first, second), "L", _SIDE)
    height, width = greys.shape[1:]
    spectra = np.fft.rfft2(_centred(greys))
    cross = spectra[0] * spectra[1].conj()
    fits = np.fft.irfft2(cross / (np.sqrt(np.abs(cross)) + 1e-9), (height, width))
    downs, rights = (np.arange(-int(_MOST_SHIFT * n), int(_MOST_SHIFT * n) + 1) for n in (height, width))
    row, column = divmod(int(fits[np.ix_(downs, rights)].argmax()), len(rights))
    shifts = (downs[row], rights[column]), (-downs[row], -rights[column])
    shared = [
        Image.fromarray(grey[max(y, 0) : height + min(y, 0), max(x, 0) : width + min(x, 0)])
        for grey, (y, x) in zip(greys, shifts, strict=True)
    ]
    return _on_one_grid(shared, "F", _GRID)


def are_near_duplicates(first: Image.Image, second: Image.Image) -> bool:
    """Near-duplicates show the same scene and pose, perhaps shifted, as frames of a burst do."""
    if _colour_differences(first, second).mean() > _NEAR_COLOUR:
        return False
    greys = _aligned(first, second)
    return _cosine(_centred(greys)) >= _NEAR_GREYS and _cosine(edges(greys, _NEAR_KNEE)) >= _NEAR_EDGES


def are_copies(first: Image.Image, second: Image.Image) -> bool:
    """In copies no spot may differ, or two animals before one fixed camera would count as one image."""
    pair = first, second
    spots = _on_one_grid(pair, "L", min(*first.size, *second.size) // 2)  # scaling blurs single pixels
    return bool(
        np.abs(spots[0] - spots[1]).max() <= _COPY_GREY
        and _cosine(edges(_on_one_grid(pair, "L", _GRID), _COPY_KNEE)) >= _COPY_EDGES
        and _colour_differences(first, second).max() <= _COPY_COLOUR
    )


def confirmed(
    crops: Sequence[Crop], pairs: Sequence[tuple[int, int]], test: Callable[[Image.Image, Image.Image], bool]
) -> Iterator[tuple[int, int]]:
    """Keeps the pairs of rows of `crops` whose images pass `test`."""
    for first in range(0, len(pairs), _PAIRS_AT_ONCE):
        some = pairs[first : first + _PAIRS_AT_ONCE]
        images = _small_images(crops[row] for pair in some for row in pair)
        for pair in some:
            one, other = (images.get(crops[row]) for row in pair)
            if one and other and test(one, other):
                yield pair
