"""An objective takes only the fields of a batch that it uses, and needs no classifier."""

import numpy as np
import pytest
from mindspore import Tensor, nn

from mindreid.device.session import Device
from mindreid.errors import UserError
from mindreid.losses import BatchHardTriplet
from mindreid.training.learner import Learner, make_encoder
from mindreid.training.objective import Objective, Term
from tests.support import copied, tiny_config

PAIRS = ("loss.identity_weight=0", "model.embedding=before", "finetune.norm_decay=0", "finetune.head_lr=2")


def learner_for(*words):
    config, cpu = tiny_config(*words), Device("CPU")
    return Learner(make_encoder(config, cpu), config, 5, np.ones(22, np.float32), cpu)


class Features(nn.Cell):
    def construct(self, x):
        return x, None


class ByFields(nn.Cell):
    def construct(self, features, labels, first, second):
        return (features[:, 0] * first - second).sum()


class WithFields(Objective):
    def construct(self, x, labels, *fields):
        return self.losses(self.network(x), labels, None, fields)


def test_terms_get_the_fields_that_they_name_and_need_no_logits(either_mode):
    x, camera, index = np.random.default_rng(0).random((3, 8, 4), np.float32)
    labels, camera, index = Tensor(np.arange(8, dtype=np.int32) // 2), camera[:, 0], index[:, 0]
    orders = {"a": ("camera", "index"), "b": ("index", "camera")}
    objective = WithFields(
        Features(), others=[Term(name, 2, ByFields(), False, orders[name]) for name in orders]
    )
    assert objective.term_fields == ("camera", "index")
    terms = [
        float(BatchHardTriplet()(Tensor(x), labels)),
        x[:, 0] @ camera - index.sum(),
        x[:, 0] @ index - camera.sum(),
    ]
    found = objective(Tensor(x), labels, Tensor(camera), Tensor(index))
    assert list(map(float, found)) == pytest.approx([np.dot([1, 2, 2], terms), 0, *terms], rel=1e-5)


@pytest.mark.parametrize(
    ("words", "classifies", "fields"),
    [
        ((), True, ()),
        (PAIRS, False, ()),
        (
            (*PAIRS, "loss.focal_weight=1", "model.backbone=vit_trial", "model.drop_path=0.1"),
            True,
            ("draws",),
        ),
    ],
)
def test_a_recipe_builds_and_sends_only_what_it_uses(words, classifies, fields):
    learner = learner_for(*words, "parallel.shard_classifier=true")
    assert ("classifier.weight" in copied(learner.objective.get_parameters())) == classifies
    assert (learner.is_sharded, learner.objective.batch_fields) == (classifies, ("images", "labels", *fields))


def test_a_checkpoint_with_an_unused_classifier_resumes():
    """Release 0.2 stored one, here with an optimiser group of its own."""
    earlier, learner = learner_for(*PAIRS, "loss.focal_weight=1"), learner_for(*PAIRS)
    stored = {name: array + 1 for name, array in earlier.state(sharded=False).items()}
    assert {"moment1.classifier.weight", "group3.beta1_power"} < stored.keys() - learner.state(False).keys()
    with pytest.raises(UserError, match="Left over: stray"):
        learner.restore(earlier.weights(), stored | {"stray": np.zeros(1)})
    learner.restore(earlier.weights(), dict(stored))
    assert all(np.array_equal(array, stored[name]) for name, array in learner.state(False).items())
