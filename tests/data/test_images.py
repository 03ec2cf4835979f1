import struct
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from mindreid.config.data import DataConfig
from mindreid.data.images import Crop, load_image, preview
from mindreid.errors import UserError

DATA = DataConfig(image_size=(6, 4))


@pytest.mark.parametrize(
    ("mode", "value", "suffix", "expected"),
    [
        ("RGB", (10, 20, 30), "bmp", (10, 20, 30)),
        ("L", 77, "pgm", (77, 77, 77)),
        ("1", 1, "png", (255, 255, 255)),
        ("P", (10, 20, 30), "gif", (10, 20, 30)),
        ("RGBA", (10, 20, 30, 255), "png", (10, 20, 30)),
        ("RGBA", (10, 20, 30, 0), "png", (255, 255, 255)),
        ("LA", (50, 255), "png", (50, 50, 50)),
        ("CMYK", (255, 0, 0, 0), "tiff", (0, 255, 255)),
        ("LAB", (255, 128, 128), "tiff", (255, 255, 255)),
        ("I;16", 100 * 257, "png", (100, 100, 100)),
        ("I;16", 100 * 257, "pgm", (100, 100, 100)),
        ("RGB", (10, 20, 30), "webp", (10, 20, 30)),
        ("CMYK", (255, 0, 0, 0), "jpg", (0, 255, 255)),
        ("I;16", 100 * 257, "tiff", (100, 100, 100)),
        ("I;16", 200, "pgm", (1, 1, 1)),
        ("F", 0.2, "tiff", (51, 51, 51)),
    ],
)
def test_any_mode_becomes_rgb(tmp_path, mode, value, suffix, expected):
    Image.new(mode, (9, 5), value).save(tmp_path / f"a.{suffix}")
    pixels = load_image(tmp_path / f"a.{suffix}", DATA)
    assert pixels.dtype == np.uint8
    np.testing.assert_allclose(pixels, np.broadcast_to(expected, (6, 4, 3)), atol=1)


@pytest.mark.parametrize("suffix", ["png", "tiff", "webp"])
def test_a_rotated_photo_is_turned_upright_before_its_box_is_cut(tmp_path, suffix):
    upright, path = (
        np.random.default_rng(0).integers(0, 256, (12, 7, 3), np.uint8),
        str(tmp_path / f"a.{suffix}"),
    )
    Image.fromarray(np.rot90(upright)).save(path, exif=turned(), lossless=True)
    assert preview(path, [None], 16).size == (7, 12)
    assert np.array_equal(load_image(Crop(path, (2, 5, 4, 6)), DATA), upright[5:11, 2:6])
    assert np.array_equal(load_image(Crop(path, (-3, 6, 7, 50)), DATA), upright[6:, :4])


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return exif


@pytest.mark.parametrize("box", [None, (400, 1000, 800, 1200)])
def test_a_large_jpeg_decoded_small_looks_the_same(tmp_path, box):
    blocks = np.random.default_rng(0).integers(0, 256, (12, 8, 3), np.uint8)
    upright, path = Image.fromarray(blocks).resize((2000, 3000)), str(tmp_path / "wrong.PNG")
    upright.transpose(Image.Transpose.ROTATE_90).save(path, "JPEG", exif=turned(), quality=95)
    data, part = DataConfig(image_size=(64, 32)), upright.crop((400, 1000, 1200, 2200)) if box else upright
    assert preview(path, [None], 16).size == (2000, 3000)
    assert np.abs(np.int16(load_image(Crop(path, box), data)) - load_image(part, data)).mean() < 1.5


def test_refuses_float_arrays():
    with pytest.raises(UserError, match="must be uint8"):
        load_image(np.zeros((6, 4, 3)), DATA)


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize("side", [13000, 60000])
def test_refuses_too_many_pixels_from_the_header_alone(tmp_path, side):
    (tmp_path / "a.pgm").write_bytes(f"P5 {side} {side} 255 ".encode())
    with pytest.raises(UserError, match="over the limit of 160,000,000 pixels"):
        load_image(tmp_path / "a.pgm", DATA)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_pillows(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 5, 3), np.uint8)).save(
        tmp_path / "a.png", exif=exif
    )
    with Image.open(tmp_path / "a.png") as image:
        expected = np.asarray(ImageOps.exif_transpose(image))
    assert np.array_equal(load_image(tmp_path / "a.png", DataConfig(image_size=expected.shape[:2])), expected)


PATTERN = np.random.default_rng(0).permutation(np.arange(2048) % 256).reshape(64, 32)
WHOLE = DataConfig(image_size=(64, 32))
DEEP = {
    "thermal.png": (7600 + 2 * PATTERN).astype(np.uint16),
    "12-bit.tiff": (14 * PATTERN).astype(np.uint16),
    "12-bit.pgm": (14 * PATTERN).astype(np.uint16),
    "big-endian.tiff": (7600 + PATTERN).astype(">u2"),
    "signed.tiff": (1000 * PATTERN - 90_000).astype(np.int32),
    "kelvin.tiff": (290 + PATTERN / 20).astype(np.float32),
    "celsius.tiff": (PATTERN / 50 - 12).astype(np.float32),
}


def assert_shows(pixels, pattern):
    assert np.abs(pixels - pattern.reshape(*pixels.shape[:2], -1)).max() <= 3


@pytest.mark.parametrize("name", DEEP)
def test_a_deep_image_keeps_its_contrast_from_a_path_and_in_memory(name):
    Image.fromarray(DEEP[name]).save(name)
    pixels = load_image(name, WHOLE)
    assert_shows(pixels, PATTERN)
    with Image.open(name) as opened:
        for image in (opened, Image.fromarray(DEEP[name])):
            assert np.array_equal(load_image(image, WHOLE), pixels)


@pytest.mark.filterwarnings("error")
def test_hot_dead_and_missing_pixels_and_the_scene_outside_a_box_set_no_range():
    frame = np.full((64, 64), 900, np.float32)
    frame[:, 32:] = DEEP["kelvin.tiff"]
    frame[0, 32:36] = [np.nan, np.inf, 0, 6000]
    Image.fromarray(frame).save("a.tiff")
    pixels = load_image(Crop("a.tiff", (32, 0, 32, 64)), WHOLE)
    assert_shows(pixels[1:], PATTERN[1:])
    assert pixels[0, :4, 0].tolist() == [0, 255, 0, 255]


def deep_colour_png(values):
    """Pillow writes none. Each row is stored as its difference from the one above, as encoders do."""
    rows = np.diff(values.astype(">u2").view(np.uint8).reshape(len(values), -1), axis=0, prepend=np.uint8(0))
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", *values.shape[1::-1], 16, 2, 0, 0, 0),
        b"IDAT": zlib.compress(b"".join(b"\2" + row.tobytes() for row in rows)),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        for kind, body in chunks.items()
    )


def deep_colour_tiff(values, deflated):
    body = (zlib.compress if deflated else bytes)(values.astype("<u2").tobytes())
    height, width = values.shape[:2]
    entries = {256: width, 257: height, 258: 16, 259: 8 if deflated else 1, 262: 2, 273: 122, 277: 3}
    entries |= {278: height, 279: len(body)}
    table = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in entries.items())
    return b"II*\0" + struct.pack("<IH", 8, len(entries)) + table + bytes(4) + body


@pytest.mark.parametrize("write", [deep_colour_png, *(partial(deep_colour_tiff, deflated=d) for d in (0, 1))])
def test_12_bit_colour_keeps_its_contrast(write):
    colours = np.stack([PATTERN, PATTERN[::-1], 255 - PATTERN], 2)
    Path("a").write_bytes(write(14 * colours))
    with Image.open("a") as opened:
        for source in ("a", opened):
            assert_shows(load_image(source, WHOLE), colours)


def test_a_heic_photo_is_read_upright_with_its_time():
    upright = Image.fromarray(np.random.default_rng(0).integers(0, 256, (4, 2), np.uint8)).resize((64, 128))
    exif = turned()
    exif[0x0132] = "0001:01:01 00:01:05"
    upright.rotate(90, expand=True).convert("RGB").save("a.HEIC", exif=exif.tobytes(), quality=95)
    assert preview("a.HEIC", [None], 16)[:2] == ((64, 128), 65)
    assert np.abs(np.int16(load_image("a.HEIC", WHOLE)) - load_image(upright, WHOLE)).mean() < 2
    Path("a.HEIC").write_bytes(Path("a.HEIC").read_bytes()[:-200])
    with pytest.raises(UserError, match=r"a\.HEIC"):
        load_image("a.HEIC", WHOLE)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp", "gif", "bmp", "heic"])
def test_a_damaged_file_decodes_or_is_named(suffix):
    exif, rng = turned(), np.random.default_rng(0)
    exif.get_ifd(0x8769)[0x9003] = "2024:05:01 10:00:00"
    Image.fromarray(PATTERN.astype(np.uint8)).convert("RGB").save(f"a.{suffix}", exif=exif.tobytes())
    whole, refused = np.frombuffer(Path(f"a.{suffix}").read_bytes(), np.uint8), 0
    for _ in range(60):
        damaged = whole.copy()
        damaged[rng.integers(min(len(whole), 400), size=2)] = rng.integers(256, size=2)
        Path("b").write_bytes(damaged[: rng.choice([len(whole), rng.integers(len(whole))])].tobytes())
        try:
            assert len(preview("b", [None], 16, grey=True).parts) == 1
        except UserError as error:
            refused += str(error).startswith("b ")
    assert refused >= 20
