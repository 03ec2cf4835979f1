"""What holds without PyTorch. tests/parity compares both networks with timm's."""

import numpy as np
import pytest
from mindspore import Tensor

from mindreid.config import make_config
from mindreid.errors import UserError
from mindreid.layers import LoweredLayers, NativeLayers
from mindreid.models.encoder import Encoder

BACKBONES = ["swin_trial", "convnext_trial"]


def encoder_of(backbone, form, size=(38, 21), **model):
    keys = {f"model.{key}": value for key, value in model.items()}
    config = make_config({"model.backbone": backbone, "data.image_size": size} | keys)
    return Encoder(config, form()), config


@pytest.mark.usefixtures("graph_mode")
@pytest.mark.parametrize("backbone", BACKBONES)
def test_both_forms_agree_and_drop_the_branches_of_single_images(backbone):
    image = np.random.default_rng(0).integers(0, 256, (1, 38, 21, 3), np.uint8)
    found = []
    for form in (LoweredLayers, NativeLayers):
        encoder, config = encoder_of(backbone, form, drop_path=0.5, parts="pcb", stripes=2, pool="gem")
        draws = np.ones((3, config.model.draws_per_image), np.float32)
        draws[1, 0] = draws[2, -1] = 0  # the first block is never dropped, and the last is at this draw
        found.append(encoder.set_train()(Tensor(image.repeat(3, 0)), Tensor(draws))[0].asnumpy().copy())
    np.testing.assert_allclose(*found, atol=1e-4)
    np.testing.assert_allclose(found[0][1], found[0][0], atol=1e-5)
    assert np.abs(found[0][2] - found[0][0]).max() > 1e-2


@pytest.mark.parametrize("backbone", BACKBONES)
def test_weights_fit_every_image_size_and_belong_to_a_stage(backbone):
    (small, config), (large, _) = (encoder_of(backbone, NativeLayers, size) for size in ((8, 9), (64, 48)))
    shapes = [{each.name: each.shape for each in x.backbone.get_parameters()} for x in (small, large)]
    assert shapes[0] == shapes[1]
    stages = small.backbone.stages()
    assert len(stages) == config.model.spec.stage_count()
    assert {each.name for stage in stages for cell in stage for each in cell.get_parameters()} == {*shapes[0]}


@pytest.mark.parametrize(("backbone", "least"), [("swin_tiny", 4), ("convnext_tiny", 32)])
def test_too_small_an_image_is_refused(backbone, least):
    make_config({"model.backbone": backbone, "data.image_size": [64, least], "augment.pad": 0})
    with pytest.raises(UserError, match=f"at least {least} a side"):
        make_config({"model.backbone": backbone, "data.image_size": [64, least - 1], "augment.pad": 0})
