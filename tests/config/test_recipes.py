from pathlib import Path

import pytest

from mindreid.config import Config, dump_config, load_config
from mindreid.errors import UserError
from tests.support import REPO, tiny_config


@pytest.mark.parametrize("path", sorted((REPO / "configs").glob("*.yaml")), ids=lambda path: path.name)
def test_shipped_recipes_survive_a_round_trip(path, tmp_path):
    config = load_config(path)
    (tmp_path / "again.yaml").write_text(dump_config(config))
    assert load_config(tmp_path / "again.yaml") == config


def test_leading_zeros_are_not_octal():
    assert tiny_config("schedule.milestones=[040,090]").schedule.milestones == (40, 90)


def test_a_recipe_overrides_its_base_and_words_override_both():
    config = load_config(REPO / "configs/resnet18.yaml", ["optimizer.lr=3e-4", "data.image_size=[7,5]"])
    assert (config.optimizer.lr, config.data.image_size) == (3e-4, (7, 5))
    assert (config.model.backbone, config.schedule.milestones) == ("resnet18", (40, 70))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_reads_recipes_as_people_type_and_save_them(tmp_path, encoding):
    text = "# 行人重识别\r\ndata:\r\n\r\nOptimizer:\r\n\tLR: 1E-3\r\n\tname: SGD\r\n"
    text += "model.pretrained: 权重/模型\r\n"
    (tmp_path / "r.yaml").write_bytes(text.encode(encoding))
    expected = {"optimizer.lr": 1e-3, "optimizer.name": "sgd", "model.pretrained": "权重/模型"}
    assert load_config(tmp_path / "r.yaml").flat() == Config().flat() | expected


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("optimiser.lr=1", "nearest known one is 'optimizer.lr'"),
        ("epochs=3", "nearest known one is 'train.epochs'"),
        ("train.lr=3", "nearest known one is 'optimizer.lr'"),
        ("train.epochs=many", "train.epochs cannot be 'many'"),
        ("train.epochs=true", "train.epochs cannot be True"),
        ("optimizer.lr=.nan", "optimizer.lr cannot be nan"),
        ("data.image_size=[64]", "too few items"),
        ("data.image_size=[64,100000]", "4096"),
        ("data.image_size=[64,", "not valid YAML"),
        ("train.seed=2027-13-01", "not valid YAML"),
        ("data=3", "Unknown recipe key 'data'"),
        ("model.backbone=vgg", "resnet50"),
        ("schedule.warmup_epochs=3", "longer than the run"),
        ("train.epochs", "Expected key=value"),
    ],
)
def test_refuses_a_bad_word(word, message):
    with pytest.raises(UserError, match=message):
        tiny_config(word)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train:\n  seed: 1\n  seed: 2\n", "'seed' is repeated"),
        ("base: r.yaml\n", "its own base"),
        ("base: absent.yaml\n", "no recipe at"),
        ("- 1\n", "not a recipe"),
        ("", "not a recipe"),
        ("train: {seed: 1}\ntrain.seed: 2\n", "'train.seed' is repeated"),
    ],
)
def test_refuses_a_bad_file(tmp_path, text, message):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_config(tmp_path / "r.yaml")


def test_a_shipped_recipe_is_found_by_name_unless_a_file_has_it():
    shipped = load_config(REPO / "configs/resnet18.yaml")
    Path("mine.yaml").write_text("base: resnet18")
    for name in ("resnet18", "resnet18.yaml", "configs/resnet18.yaml", "mine.yaml"):
        assert load_config(Path(name)) == shipped
    Path("resnet18.yaml").write_text("base: resnet18\ntrain.seed: 9")
    assert load_config(Path("resnet18.yaml")).train.seed == 9
    with pytest.raises(UserError, match=r"no recipe at other/resnet18.*resnet50"):
        load_config(Path("other/resnet18"))
