"""The budget of an Ascend step, counted on the stand-in."""

import pytest

from benchmarks.launches import Counts, trace_step
from tests.support import NETWORKS, TINY


@pytest.fixture(autouse=True)
def needs_the_stand_in(stand_in):
    stand_in("910B")


def assert_stays_on_the_card(step, inputs):
    assert not step.aicpu_launches()
    assert (len(step.copies("to_card")), step.copies("to_host"), step.waits()) == (inputs, [], 0)


def test_resnet50_on_one_card():
    step = trace_step("resnet50")
    counts = Counts.of(step)
    assert step.launches()["aclnn ConvolutionBackward"] == 53
    assert counts.launches <= 620
    assert counts.copies_on_card <= 60
    assert_stays_on_the_card(step, inputs=2)


@pytest.mark.slow
def test_resnet50_with_global_statistics_on_eight_cards():
    step = trace_step("resnet50", cards=8)
    assert step.launches()["aclnn BatchNormGatherStatsWithCounts"] == 54
    assert Counts.of(step).launches <= 1300
    assert_stays_on_the_card(step, inputs=2)
    order = [event for event in step.events if event[0] in ("collective", "aclnn")]
    last_backward = max(place for place, event in enumerate(order) if event[1] == "ConvolutionBackward")
    buckets = [
        place for place, event in enumerate(order) if event[0] == "collective" and int(event[2]) > 2**22
    ]
    assert sum(place < last_backward for place in buckets) >= 3, (
        "the all-reduce must overlap the backward pass"
    )


@pytest.mark.slow
@pytest.mark.parametrize("network", NETWORKS)
def test_every_kind_of_network_steps_in_bfloat16(network):
    step = trace_step(
        str(TINY), [*NETWORKS[network].split(), "train.precision=bfloat16"], 2 if network == "osnet" else 1
    )
    assert step.launches()["aclnn FlashAttentionScoreGrad"] == (2 if network == "transformer" else 0)
    assert_stays_on_the_card(step, inputs=2 if network == "osnet" else 3)


@pytest.mark.slow
def test_one_key_turns_off_every_operator_that_the_cpu_lacks():
    def fused(*words):
        names = trace_step(str(TINY), words).launches("aclnn")
        parts = ("Convolution", "BatchNorm", "Flash", "Gelu")
        return {name for name in names for part in parts if part in name}

    assert len(fused("model.backbone=vit_trial")) == 8
    assert not fused("model.backbone=vit_trial", "device.fused=false")


@pytest.mark.slow
@pytest.mark.parametrize(("chip", "precision"), [("910A", "mixed"), ("910B", "bfloat16")])
@pytest.mark.parametrize("recipe", ["swin", "convnext"])
def test_swin_and_convnext_stay_on_the_card(recipe, chip, precision):
    words = [f"model.backbone={recipe}_trial", "data.image_size=[44,24]", f"train.precision={precision}"]
    assert_stays_on_the_card(trace_step(recipe, words, chip=chip), inputs=3)
