import numpy as np
import pytest
from PIL import Image

from mindreid.config.schema import DataConfig
from mindreid.data.checks import check_images
from mindreid.data.images import load_image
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
        ("F", 0.2, "tiff", (51, 51, 51)),
    ],
)
def test_any_mode_becomes_rgb(tmp_path, mode, value, suffix, expected):
    Image.new(mode, (9, 5), value).save(tmp_path / f"a.{suffix}")
    pixels = load_image(tmp_path / f"a.{suffix}", DATA)
    assert pixels.dtype == np.uint8
    np.testing.assert_allclose(pixels, np.broadcast_to(expected, (6, 4, 3)), atol=1)


def test_a_rotated_photo_is_turned_upright(tmp_path):
    upright = np.random.default_rng(0).integers(0, 256, (6, 4, 3), np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / "a.png", exif=exif)
    assert np.array_equal(load_image(tmp_path / "a.png", DATA), upright)


def test_refuses_float_arrays():
    with pytest.raises(UserError, match="must be uint8"):
        load_image(np.zeros((6, 4, 3)), DATA)


def test_names_every_truncated_image(tmp_path):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
    paths = [tmp_path / name for name in ("cut.jpg", "cut.png", "whole.jpg")]
    for path in paths:
        noise.save(path)
    for path in paths[:2]:
        path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(UserError, match=r"(?s)Damaged images: 2.*cut\.jpg.*cut\.png"):
        check_images([str(path) for path in paths])
