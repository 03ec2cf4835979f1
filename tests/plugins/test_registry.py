"""Names, options and layouts, with no graph compiled."""

import sys
from pathlib import Path

import pytest

import mindreid
from mindreid.config import dump_config, load_config, make_config
from mindreid.config.learning import BUILT_IN_LOSSES, BUILT_IN_ON_LOGITS
from mindreid.data.formats import read_dataset
from mindreid.errors import UserError
from mindreid.registry import BACKBONES, LOSSES, Pretrained, find_weights
from mindreid.storage.card import stored_config, without_private_keys
from tests.support import make_tree, run_python, succeeded, tiny_config


@pytest.fixture(autouse=True)
def registered(own_registrations):
    @mindreid.register_backbone("mine")
    def mine(config, width: int = 8, depth: int = 2): ...

    @mindreid.register_loss("mine")
    def loss(config, classes, table: str = "", margin: float = 0.1): ...

    mindreid.register_loss("soft", takes="logits")(lambda config: None)

    @mindreid.register_dataset("herd", marks="herd.txt")
    def herd(root, leave_out: str = ""):
        for path in sorted(root.glob("*.ppm")):
            if path.stem != leave_out:
                yield {"path": path, "identity": path.stem[0], "camera": int(path.stem[1]), "sequence": None}


def test_every_built_in_loss_has_a_weight_and_a_spec():
    assert sorted(LOSSES.built_in()) == sorted(BUILT_IN_LOSSES)


def test_the_recipe_knows_each_built_in_loss_on_logits_and_each_can_be_sharded():
    on_logits = {name: spec for name, spec in LOSSES.built_in().items() if spec.takes == "logits"}
    assert sorted(on_logits) == sorted(BUILT_IN_ON_LOGITS)
    for name, spec in on_logits.items():
        assert "ranks" in spec.arguments(name, {}), f"{name} would see only its rank's classes"
        assert tiny_config("loss.identity_weight=0", f"loss.{name}_weight=1").loss.takes_logits()


def test_checking_recipes_and_registering_import_no_mindspore():
    program = (
        "import sys, mindreid; from mindreid.config import load_config, shipped;"
        "mindreid.register_loss('a')(lambda config: 0); mindreid.register_backbone('a')(lambda config: 0);"
        "mindreid.register_dataset('a')(lambda root: 0); recipes = shipped.shipped_recipes();"
        "[load_config(path, ['loss.extra.a=1']) for path in recipes.values()];"
        "print(len(recipes) > 9, 'mindspore' in sys.modules)"
    )
    assert succeeded(run_python("-c", program)).stdout.split() == ["True", "False"]


def test_options_come_from_recipes_and_words_and_survive_a_round_trip():
    Path("r.yaml").write_text(
        "base: resnet50\nmodel: {backbone: Mine, options: {width: 4, depth: 1}}\n"
        "loss: {extra: {mine: {margin: 0.2}}}"
    )
    config = load_config(
        Path("r.yaml"), ["model.options.depth=3", "loss.extra.mine.weight=0.5", "loss.extra.soft=2"]
    )
    assert config.model.spec.arguments(config.model) == {"width": 4, "depth": 3}
    assert (config.loss.weights()["mine"], config.loss.weights()["soft"]) == (0.5, 2)
    assert config.loss.options("mine") == {"margin": 0.2}
    Path("again.yaml").write_text(dump_config(config))
    assert load_config(Path("again.yaml")) == config == make_config(config.flat())
    assert load_config(Path("r.yaml"), ["model.backbone=resnet18"]).model.options == {}


def test_a_backbone_starts_from_its_own_weights_or_none():
    assert make_config({"model.backbone": "mine"}).model.pretrained is None
    assert make_config({"model.backbone": "resnet18"}).model.pretrained == "timm/resnet18.tv_in1k"
    assert load_config(Path("resnet50"), ["model.backbone=mine"]).model.pretrained is None
    Path("r.yaml").write_text("model.pretrained: runs/mine")
    assert load_config(Path("r.yaml"), ["model.backbone=mine"]).model.pretrained == "runs/mine"
    mindreid.register_backbone("other", weights=[Pretrained("me/other", pixel_std=(9, 9, 9))])(
        lambda config: None
    )
    model = load_config(Path("resnet50"), ["model.backbone=other"]).model
    assert (model.pretrained, model.pixel_std) == ("me/other", (9, 9, 9))


def test_published_weights_name_their_backbone_and_pixels():
    backbone, weights = find_weights("Google/ViT-base-patch16-224")
    assert (backbone, weights.pixel_mean, weights.image_size) == ("vit_base", (127.5,) * 3, (224, 224))
    assert find_weights("nobody/nothing") is None


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("model.backbone=absent", "'absent' is not built in, and no installed plugin.*mine.*resnet50"),
        ("model.backbone=os.path", "it must be a name"),
        ("model.backbone=mine model.options.widht=3", "model.options.widht'. The options: width, depth"),
        (
            "model.backbone=mine model.options.width=wide",
            "model.options.width: Input should be a valid integer",
        ),
        ("model.backbone=mine model.ibn=true", "model.ibn does not apply to mine"),
        ("model.backbone=mine model.parts=mgn", "model.parts does not apply to mine"),
        ("model.backbone=mine device.layers=lowered", "no lowered form"),
        ("model.options.width=3", "The options: none"),
        ("model.options=3", "model.options cannot be 3"),
        ("loss.extra.absent=1", "loss 'absent' is not built in"),
        ("loss.extra.circle=1", "Set loss.circle_weight"),
        ("loss.extra.mine=-1", "loss.extra cannot be"),
        ("loss.extra.mine.classes=3", "Unknown recipe key 'loss.extra.mine.classes'"),
        ("loss.extra.soft=1 parallel.shard_classifier=true", "logits of all classes"),
        ("data.layout=absent", "layout 'absent' is not built in"),
        ("data.options.leave_out=a", "needs data.layout"),
    ],
)
def test_a_wrong_word_is_refused(words, message):
    with pytest.raises(UserError, match=message):
        tiny_config(*words.split())


def test_a_built_in_name_cannot_be_taken():
    for register, name in (
        (mindreid.register_backbone, "resnet50"),
        (mindreid.register_loss, "triplet"),
        (mindreid.register_dataset, "msmt17"),
    ):
        with pytest.raises(UserError, match="is built in"):
            register(name)(print)


def test_a_stored_recipe_opens_without_its_plugins_and_imports_nothing(monkeypatch):
    Path("absent.py").write_text("")
    monkeypatch.syspath_prepend(Path.cwd())
    named = {"model.backbone": "absent", "data.layout": "absent", "loss.extra": {"absent": {"weight": 1}}}
    config = stored_config(tiny_config().flat() | named, Path("model.safetensors"))
    with pytest.raises(UserError, match="install the package that adds it"):
        BACKBONES[config.model.backbone]
    assert "absent" not in sys.modules


def test_an_export_holds_no_option_of_a_loss_or_a_layout():
    words = ["loss.identity_weight=0", "loss.triplet_weight=0", "loss.extra.mine.table=/secret"]
    config = tiny_config(*words, "data.layout=herd", "data.options.leave_out=secret")
    assert "secret" not in dump_config(without_private_keys(config))


def test_a_broken_plugin_is_named_and_stops_only_what_needs_it():
    Path("broken.py").write_text("raise ImportError('no such library')")
    Path("broken-1.dist-info").mkdir()
    Path("broken-1.dist-info/METADATA").write_text("Name: broken\nVersion: 1\n")
    Path("broken-1.dist-info/entry_points.txt").write_text("[mindreid.plugins]\nbroken = broken\n")
    program = "from mindreid.registry import BACKBONES as B; print(len(B.all()) > 9); B['mine']"
    result = run_python("-c", program)
    assert result.stdout.split() == ["True"]
    assert result.stderr.endswith("The plugin broken failed to load: ImportError: no such library\n")


def test_a_layout_is_recognised_by_its_mark_or_named_with_options():
    root = make_tree(Path("farm/cows"), "herd.txt", "a1.ppm", "a2.ppm", "b1.ppm")
    rows = [("a1.ppm", "a", "1", ""), ("a2.ppm", "a", "2", ""), ("b1.ppm", "b", "1", "")]
    for source in (root, root.parent):
        assert [sample[:4] for sample in read_dataset(source, tiny_config().data).train] == rows
    data = tiny_config("data.layout=herd", "data.options.leave_out=b1").data
    assert [sample[:4] for sample in read_dataset(root, data).train] == rows[:2]
    with pytest.raises(UserError, match=r"lacks herd\.txt"):
        read_dataset(make_tree(Path("other"), "a/1.ppm"), data)
    with pytest.raises(UserError, match=r"herd gives no usable table.*no rows"):
        read_dataset(make_tree(Path("empty"), "herd.txt"), data)
