"""An export keeps the recipe that builds its network, but no text that could name a path or an individual."""

from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from mindreid.cli import main
from mindreid.config import Config
from mindreid.data.hashing import HASH_BYTES
from mindreid.storage.any_model import read_card, store_threshold
from mindreid.storage.card import PERCEPTUAL_HASH_BYTES, PRIVATE_KEYS, Threshold
from mindreid.storage.exported import ExportedModel, Signature
from mindreid.storage.model import SavedModel
from tests.support import make_tree, tiny_config

# Each of these is checked against a list of names, so it cannot hold private text.
PUBLIC_TEXT_KEYS = {"model.backbone", "data.folders", "data.encoding", "data.variant"}
PUBLIC_TEXT_KEYS |= {"model.options"}  # a plugin's settings, which describe the network and so must stay
PUBLIC_TEXT_KEYS |= {"loss.extra"}  # its names and weights stay, and its options are left out
PRIVATE = (
    "model.pretrained=/home/secret/model.safetensors",
    "data.exclude=[secret_cow]",
    "data.unlabelled=[secret_stray]",
    "data.pattern=secret_farm_{identity}_*",
)


def export(*overrides):
    model = SavedModel({"w": np.ones(2)}, tiny_config(*overrides), ["secret_daisy"], 1)
    signature = Signature("ONNX", "uint8_nhwc", None, 8)
    ExportedModel(Path("m.onnx"), model.card.for_export(), signature).write(b"")
    return model


def takes_text(annotation):
    return annotation is str or any(map(takes_text, get_args(annotation)))


def test_every_key_that_takes_text_is_known_as_private_or_public():
    text_keys = {
        f"{name}.{key}"
        for name, section in Config()
        for key, declared in type(section).model_fields.items()
        if takes_text(declared.annotation)
    }
    assert text_keys - PUBLIC_TEXT_KEYS == set(PRIVATE_KEYS)


def test_an_export_has_no_private_text_and_the_same_network():
    model = export(*PRIVATE, "model.backbone=osnet_x0_25")
    assert b"secret" not in Path("m.onnx").read_bytes()
    card = read_card("m.onnx")
    assert card.config == tiny_config("model.backbone=osnet_x0_25")
    assert card.fingerprint == model.card.fingerprint == export("model.backbone=osnet_x0_25").card.fingerprint
    assert card.fingerprint != export().card.fingerprint


@pytest.mark.parametrize("setting", PRIVATE[1:])
def test_scoring_an_export_asks_for_the_setting_that_it_left_out(setting, capsys):
    export(setting)
    store_threshold("m.onnx", Threshold(0.5, 0.1, 0.9))  # which writes the card again
    make_tree(Path("d"), "a/1.ppm")
    command = ["eval", "--checkpoint", "m.onnx", "--data_dir", "d"]
    assert main(command) == 2
    advice = capsys.readouterr().err.split()[-1]
    assert advice.partition("=")[0] == setting.partition("=")[0]
    for given in (setting, advice):
        assert main([*command, given]) == 2  # for the data, which is too small to score
        assert "does not carry" not in capsys.readouterr().err


def test_the_stored_hashes_have_the_size_of_the_computed_ones():
    assert PERCEPTUAL_HASH_BYTES == HASH_BYTES
