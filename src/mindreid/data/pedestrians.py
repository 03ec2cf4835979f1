"""This module draws pedestrians seen by several cameras, for the demo and the tests.

The background, the light and the pose change more between two images of one person than clothes do
between people, so raw pixels match poorly.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

CAMERAS = 4
_INFRARED_CAMERAS = (2, 3)
_WIDTH, _HEIGHT = 64, 128
_SKINS = ((240, 205, 175), (205, 160, 120), (150, 105, 70), (95, 65, 45))

Colour = tuple[int, ...]


def _colour(rng: np.random.Generator, low: int = 0, high: int = 256) -> Colour:
    return tuple(rng.integers(low, high, 3).tolist())


@dataclass(frozen=True)
class _Person:
    skin: Colour
    hair: Colour
    top: Colour
    trim: Colour
    trousers: Colour
    shoes: Colour
    bag: Colour | None
    stripes: int
    shorts: bool

    @classmethod
    def random(cls, rng: np.random.Generator) -> "_Person":
        skin, hair = _SKINS[rng.integers(len(_SKINS))], _colour(rng, 0, 140)
        top, trim, trousers, shoes, bag = (_colour(rng) for _ in range(5))
        has_bag, stripes, shorts = rng.random() < 0.4, int(rng.integers(4)), rng.random() < 0.3
        return cls(skin, hair, top, trim, trousers, shoes, bag if has_bag else None, stripes, shorts)


@dataclass(frozen=True)
class _Camera:
    wall: Colour
    ground: Colour
    gains: np.ndarray

    @classmethod
    def random(cls, rng: np.random.Generator) -> "_Camera":
        return cls(_colour(rng, 30, 230), _colour(rng, 30, 230), rng.uniform(0.88, 1.12, 3))


def _draw_scene(camera: _Camera, rng: np.random.Generator) -> Image.Image:
    image = Image.new("RGB", (_WIDTH, _HEIGHT), camera.wall)
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, rng.uniform(40, 100), _WIDTH, _HEIGHT), camera.ground)
    for left, top, width, height in rng.uniform((-15, -15, 6, 8), (_WIDTH, _HEIGHT, 30, 50), (5, 4)).tolist():
        draw.rectangle((left, top, left + width, top + height), _colour(rng))
    return image


def _draw_person(image: Image.Image, person: _Person, rng: np.random.Generator) -> None:
    draw = ImageDraw.Draw(image)
    centre, middle, size = (
        _WIDTH / 2 + rng.uniform(-5, 5),
        _HEIGHT / 2 + rng.uniform(-4, 4),
        rng.uniform(0.85, 1.05),
    )
    stride, facing = rng.uniform(0, 7), rng.choice((-1, 1))

    def points(*coordinates: float) -> list[tuple[float, float]]:
        pairs = zip(coordinates[::2], coordinates[1::2], strict=True)
        return [(centre + x * size * facing, middle + y * size) for x, y in pairs]

    def stroke(colour: Colour, width: float, *coordinates: float) -> None:
        draw.line(points(*coordinates), colour, round(width * size))

    for side in (-1, 1):
        foot = side * (7 + stride)
        stroke(person.skin if person.shorts else person.trousers, 12, side * 7, 4, foot, 54)
        stroke(person.trousers, 14, side * 7, 2, (side * 7 + foot) / 2, 32)
        stroke(person.shoes, 8, foot - 7, 56, foot + 8, 56)
        stroke(person.top, 7, side * 15, -36, side * (18 + stride / 2), -2)
    stroke(person.top, 29, 0, -39, 0, 5)
    for height in np.linspace(-39, 5, person.stripes + 2)[1:-1]:
        stroke(person.trim, 6, -14, height, 14, height)
    if person.bag:
        stroke(person.bag, 12, 18, -10, 18, 12)
    for colour, height, radius in ((person.hair, -52, 10), (person.skin, -47, 7)):
        ((x, y),) = points(0, height)
        draw.ellipse((x - radius * size, y - radius * size, x + radius * size, y + radius * size), colour)


def _in_infrared(pixels: np.ndarray) -> np.ndarray:
    """Mixes the colours into one channel, with other weights than the eye has."""
    return np.repeat(pixels @ np.array([[0.6], [0.1], [0.3]], np.float32), 3, axis=2)


def _photograph(person: _Person, camera: _Camera, rng: np.random.Generator, infrared: bool) -> Image.Image:
    image = _draw_scene(camera, rng)
    _draw_person(image, person, rng)
    lit = np.asarray(image) * (camera.gains * rng.uniform(0.85, 1.15)).astype(np.float32)
    noise = rng.integers(-10, 11, lit.shape, np.int8)
    return Image.fromarray(
        np.clip(_in_infrared(lit + noise) if infrared else lit + noise, 0, 255).astype(np.uint8)
    )


def _shots(identities: int, seed: int, infrared: bool) -> Iterator[tuple[int, int, int, Image.Image]]:
    """Yields identity, shot, camera and image. Everyone passes each camera twice."""
    rng = np.random.default_rng(seed)
    cameras = [_Camera.random(rng) for _ in range(CAMERAS)]
    for identity in range(1, identities + 1):
        person = _Person.random(rng)
        for shot, camera in enumerate(rng.permutation(CAMERAS).tolist() * 2):
            is_infrared = infrared and camera in _INFRARED_CAMERAS
            yield identity, shot, camera, _photograph(person, cameras[camera], rng, is_infrared)


def draw_pedestrians(folder: Path, train_identities: int, test_identities: int, seed: int = 0) -> None:
    """Writes a dataset in Market-1501's layout. Two images of each test identity are queries."""
    for name in ("bounding_box_train", "query", "bounding_box_test"):
        (folder / name).mkdir(parents=True)
    for identity, shot, camera, image in _shots(train_identities + test_identities, seed, infrared=False):
        split = "query" if shot < 2 else "bounding_box_test"
        split = "bounding_box_train" if identity <= train_identities else split
        image.save(folder / split / f"{identity:04d}_c{camera + 1}s1_{shot:06d}_00.jpg", quality=90)


def draw_in_two_modalities(folder: Path, train_identities: int, test_identities: int, seed: int = 0) -> Path:
    """Half of the cameras are infrared, and their images query the others'. Returns the manifest."""
    folder.mkdir(parents=True)
    lines = ["path,identity,camera,modality,split"]
    for identity, shot, camera, image in _shots(train_identities + test_identities, seed, infrared=True):
        modality, split = ("infrared", "query") if camera in _INFRARED_CAMERAS else ("visible", "gallery")
        name = f"{identity:04d}_{shot}.jpg"
        image.save(folder / name, quality=90)
        lines.append(
            f"{name},{identity},{camera + 1},{modality},{'train' if identity <= train_identities else split}"
        )
    (folder / "manifest.csv").write_text("\n".join(lines))
    return folder / "manifest.csv"
