"""From the same weights and batches, the real step and the Embedder against torchvision's ResNet."""

import json

import numpy as np
import pytest

from mindreid import Embedder
from mindreid.config.model import ModelConfig
from mindreid.data.loader import Loader
from mindreid.device.session import Device
from mindreid.models.weight_names import backbone_weights
from mindreid.models.weights import arrays_of
from mindreid.storage.model import SavedModel
from mindreid.training.job import prepare_job
from mindreid.training.learner import Learner
from mindreid.training.start import first_encoder
from tests.support import copied, run_torch, tiny_config

pytestmark = [pytest.mark.parity, pytest.mark.usefixtures("graph_mode")]

# Gradient norms reach 400 here. At 1e-4, a hardest pair that rounding changes sends two runs apart by 2%.
STEPS, LR, WEIGHT_DECAY = 10, 1e-5, 5e-4
HEAD_NAMES = {
    "classifier.weight": "classifier.weight",
    "neck.weight": "neck.gamma",
    "neck.running_mean": "neck.moving_mean",
    "neck.running_var": "neck.moving_variance",
}


def ours_for(reference, kind):
    names = [name.removeprefix(kind) for name in reference if name.startswith(kind) and "tracked" not in name]
    head = {HEAD_NAMES[name]: reference[kind + name] for name in names if name in HEAD_NAMES}
    rest = {
        name.removeprefix("backbone."): reference[kind + name] for name in names if name not in HEAD_NAMES
    }
    return head | backbone_weights(rest, ModelConfig())


def relative_error(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def run_pytorch(folder, job, batches, classifier):
    model = job.config.model
    case = {"backbone": model.backbone, "last_stride": model.last_stride, "weights": str(job.parent.file)}
    (folder / "case.json").write_text(json.dumps(case | {"lr": LR, "weight_decay": WEIGHT_DECAY}))
    images, labels = (np.stack([getattr(batch, name) for batch in batches]) for name in ("images", "labels"))
    np.savez(folder / "inputs.npz", images=images, labels=labels, classifier=classifier)
    run_torch("-m", "tests.parity.torch_side", folder)
    return np.load(folder / "torch.npz")


@pytest.mark.parametrize(
    ("backbone", "size", "last_stride", "layers"),
    [
        ("resnet18", [128, 64], 1, "lowered"),
        ("resnet18", [128, 64], 1, "native"),
        ("resnet34", [131, 67], 2, "lowered"),
        ("resnet50", [128, 64], 1, "lowered"),
        ("resnet50", [131, 67], 2, "native"),
    ],
)
def test_matches_pytorch(pedestrians, tmp_path, backbone, size, last_stride, layers):
    config = tiny_config(
        f"model.backbone={backbone}",
        f"model.pretrained=timm/{backbone}.tv_in1k",
        f"model.last_stride={last_stride}",
        f"data.image_size={size}",
        "data.ids_per_batch=8",
        "data.images_per_id=4",
        f"device.layers={layers}",
        "optimizer.name=sgd",
        f"optimizer.weight_decay={WEIGHT_DECAY}",
    )
    job, device = prepare_job(config, [pedestrians], tmp_path / "run"), Device("CPU")
    learner = Learner(
        first_encoder(job, device), config, len(job.identities), np.full(STEPS, LR, "f"), device
    )
    start = copied(learner.objective.get_parameters())
    batches = list(Loader(job.datasets, config).batches(range(2))) * (STEPS // 2)
    reference = run_pytorch(tmp_path, job, batches, start["classifier.weight"])

    embeddings = Embedder(SavedModel(learner.weights(), config, [], 0), config)(batches[0].images)
    losses = []
    for step, batch in enumerate(batches):
        losses.append(float(learner.take_step(step + 1, batch)[0][0].asnumpy()))
        if step == 0:  # SGD's first momentum is the gradient plus the weight decay
            momenta, after = (
                copied(learner.step.optimizer.groups[0].accum),
                copied(learner.encoder.get_parameters()),
            )

    gradients = ours_for(reference, "gradient:")
    assert gradients.keys() == arrays_of(learner.step.optimizer.parameters).keys()
    errors = {
        "embeddings": np.linalg.norm(embeddings - reference["embeddings"], axis=1).max(),
        "first loss": abs(losses[0] - reference["losses"][0]),
        "statistics": max(
            relative_error(after[name], x) for name, x in ours_for(reference, "buffer:").items()
        ),
        "gradients": max(
            relative_error(momenta[f"accum.{name}"] - WEIGHT_DECAY * start[name], gradient)
            for name, gradient in gradients.items()
        ),
        "ten losses": np.abs(np.array(losses) / reference["losses"] - 1).max(),
    }
    assert losses[-2] < 0.9 * losses[0], "the updates must matter far more than the tolerance"
    print({name: f"{error:.1e}" for name, error in errors.items()})
    assert max(errors["embeddings"], errors["first loss"], errors["statistics"]) < 1e-4
    assert max(errors["gradients"], errors["ten losses"]) < 1e-2
