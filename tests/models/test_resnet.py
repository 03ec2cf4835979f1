import pytest

from mindreid.config import Config
from mindreid.layers import NativeLayers
from mindreid.registry import BACKBONES


@pytest.mark.parametrize(
    ("name", "published"),
    [("resnet18", 11_689_512), ("resnet34", 21_797_672), ("resnet50", 25_557_032), ("resnet101", 44_549_160)],
)
def test_has_torchvisions_parameter_count(name, published):
    backbone = BACKBONES[name].build(Config(), NativeLayers())
    imagenet_classifier = (backbone.channels + 1) * 1000
    assert sum(weight.size for weight in backbone.trainable_params()) + imagenet_classifier == published
