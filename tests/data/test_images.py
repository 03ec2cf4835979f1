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
