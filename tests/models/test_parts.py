"""Pooling, stems and stochastic depth, against NumPy."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, nn

from mindreid.config import make_config
from mindreid.config.model import ModelConfig
from mindreid.errors import UserError
from mindreid.layers import LoweredLayers, NativeLayers
from mindreid.models.backbones.vit import POSITIONS, SIZES
from mindreid.models.blocks import through_own_stems
from mindreid.models.encoder import Encoder
from mindreid.models.pooling import Pooling
from mindreid.models.pretrained import find_pretrained

POOLS = {
    "average": lambda x: x.mean((1, 2)),
    "max": lambda x: x.max((1, 2)),
    "average_max": lambda x: x.mean((1, 2)) + x.max((1, 2)),
    "gem": lambda x: np.cbrt((np.maximum(x, 1e-6) ** 3).mean((1, 2))),
}
ROWS = {  # branch, top and bottom of 7 rows, as PyTorch's adaptive pooling and its chunk give them
    "pcb": [(0, 0, 3), (0, 2, 5), (0, 4, 7)],
    "mgn": [(0, 0, 7), (1, 0, 7), (2, 0, 7), (1, 0, 4), (1, 4, 7), (2, 0, 3), (2, 3, 6), (2, 6, 7)],
}


@pytest.fixture(autouse=True)
def without_a_graph():
    ms.set_context(mode=ms.PYNATIVE_MODE)


@pytest.mark.parametrize("form", [LoweredLayers, NativeLayers])
@pytest.mark.parametrize("parts", ROWS)
@pytest.mark.parametrize("pool", POOLS)
def test_pools_each_part(form, parts, pool):
    maps, space = np.random.default_rng(0).standard_normal((3, 2, 7, 3, 5), np.float32), form().space()
    cell = Pooling(ModelConfig(pool=pool, parts=parts, stripes=3), space)
    found = cell(tuple(space.from_channels_last(Tensor(each)) for each in maps)).asnumpy()
    expected = [POOLS[pool](np.float64(maps[branch, :, top:bottom])) for branch, top, bottom in ROWS[parts]]
    np.testing.assert_allclose(found, np.concatenate(expected, 1), atol=1e-5)


def test_images_keep_their_places_through_two_stems():
    x = np.random.default_rng(0).standard_normal((4, 3, 2, 5), np.float32)
    expected = np.where(np.arange(4).reshape(4, 1, 1, 1) % 2, x, np.maximum(x, 0))
    for flags in (None, Tensor(np.uint8([1, 0, 1, 0]))):
        np.testing.assert_array_equal(
            through_own_stems(nn.Identity(), nn.ReLU(), Tensor(x), flags).asnumpy(), expected
        )


@pytest.mark.parametrize("form", [LoweredLayers, NativeLayers])
def test_stochastic_depth_skips_or_rescales_each_images_branch(form):
    config = make_config({"model.backbone": "vit_trial", "model.drop_path": 0.2, "data.image_size": [8, 8]})
    block, rows = Encoder(config, form()).backbone.blocks[2], Tensor(np.ones((6, 96), np.float32))
    draws = Tensor(np.float32([[0.19], [0.21], [0.9]]))
    found = block.set_train().drop_path(rows, draws).asnumpy()
    np.testing.assert_allclose(found, np.repeat([0, 1.25, 1.25], 2 * 96).reshape(6, 96))
    np.testing.assert_array_equal(block.set_train(False).drop_path(rows, draws).asnumpy(), 1)


def test_positions_stay_at_their_own_size_and_keep_their_axes_at_another():
    grid = np.stack(np.meshgrid(np.arange(6.0), np.arange(6.0), indexing="ij"), -1).astype(np.float32)
    np.testing.assert_array_equal(
        SIZES["vit_trial"].resize({POSITIONS: grid}, {POSITIONS: grid.shape})[POSITIONS], grid
    )
    resized = SIZES["vit_trial"].resize({POSITIONS: grid}, {POSITIONS: (3, 2, 2)})[POSITIONS]
    np.testing.assert_allclose(resized[1], [[2.5, 1], [2.5, 4]], atol=1e-6)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"model.backbone": "vit_base", "model.pool": "gem"}, "model.pool does not apply to vit_base"),
        ({"model.backbone": "osnet_x1_0", "model.parts": "mgn"}, "model.parts does not apply"),
        ({"model.backbone": "dinov2_small", "model.patch_stride": 16}, "skip pixels"),
        (
            {"model.backbone": "resnet50", "model.drop_path": 0.1},
            "model.drop_path does not apply to resnet50",
        ),
        ({"model.backbone": "vit_base", "data.image_size": [8, 64]}, "patches"),
        ({"model.modality_stems": True}, "needs data.sampler=modality"),
        ({"model.backbone": "resnet50", "finetune.freeze_stages": 6}, "at most 5"),
    ],
)
def test_keys_that_would_be_ignored_are_refused(values, message):
    with pytest.raises(UserError, match=message):
        make_config(values)


@pytest.mark.parametrize(
    ("name", "file"), [("resnet50_ibn_a", "d9d0bb7b.pth"), ("osnet_x1_0", "osnet_x1_0_imagenet.pth")]
)
def test_missing_weights_name_the_file_to_bring(name, file):
    with pytest.raises(UserError, match=f"(?s){file}.*--source imagenet --output_dir weights/{name}"):
        find_pretrained(f"weights/{name}")
