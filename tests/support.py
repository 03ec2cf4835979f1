"""What several test files share."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from mindreid.config import load_config
from mindreid.storage.model import load_model
from mindreid.storage.state import read_checkpoint

REPO = Path(__file__).parents[1]
TINY = REPO / "tests" / "tiny.yaml"


def tiny_config(*overrides):
    return load_config(TINY, overrides)


def copied(parameters):
    """`asnumpy` aliases live memory on CPU."""
    return {parameter.name: parameter.asnumpy().copy() for parameter in parameters}


def train_words(data, run, *overrides):
    return ["--config", str(TINY), "--data_dir", str(data), "--output_dir", str(run), *overrides]


def run_python(*words, **options):
    return subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True, **options)


def run_torch(*words):
    """In PyTorch's own environment, which `make parity` names."""
    command = [os.environ["TORCH_PYTHON"], *map(str, words)]
    return succeeded(subprocess.run(command, cwd=REPO, capture_output=True, text=True)).stdout


def make_tree(root, *names):
    """Each image has pixels of its own. Names that end in .db or .txt are not images."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pixels = hashlib.sha256(os.fsencode(root / name)).digest()[:12]
        (root / name).write_bytes(b"text" if name.endswith((".db", ".txt")) else b"P6 2 2 255 " + pixels)
    return root


def succeeded(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def metrics(run):
    path = run / "metrics.jsonl"
    lines = path.read_text().splitlines() if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith("}")]


def numbers_in(scores):
    """Without the curves, and without the fingerprint, which rounding changes."""
    values = json.loads(Path(scores).read_text()).items()
    return {key: value for key, value in values if key != "model" and not isinstance(value, dict | list)}


def final_state(run):
    model = load_model(run)
    weights, state = read_checkpoint(run, model.step, slice(0, len(model.identities)))
    return weights | state


def assert_same_run(run, reference, tolerance):
    """The momenta are sums of gradients, so they show a wrong one however small the learning rate."""
    losses = [[line["loss"] for line in metrics(folder)] for folder in (run, reference)]
    np.testing.assert_allclose(*losses, rtol=0, atol=tolerance)
    state = final_state(run)
    for name, expected in final_state(reference).items():
        if name.startswith("accum."):
            # The floor is for gradients that are 0 but for rounding, as an attention key's bias has.
            assert np.linalg.norm(state[name] - expected) < 2e-2 * np.linalg.norm(expected) + 1e-6, name
        else:
            np.testing.assert_allclose(state[name], expected, rtol=0, atol=tolerance, err_msg=name)


def real_data(name):
    """Name lists and Omniglot are not shipped. They lie in $MINDREID_TEST_DATA, or beside the checkout."""
    path = Path(os.environ.get("MINDREID_TEST_DATA", REPO.parent / "shared" / "data"), name)
    if not path.exists():
        pytest.skip(f"{name} is not in MINDREID_TEST_DATA")
    return path


# Between them, every kind of backbone, head and loss. They are words for `tiny_config`.
NETWORKS = {
    "parts": "model.parts=mgn model.ibn=true model.non_local=true model.pool=gem model.embedding_size=16 "
    "model.modality_stems=true data.sampler=modality model.classifier=arcface loss.focal_weight=1 "
    "loss.weighted_triplet_weight=1 loss.pair_weight=1 finetune.average=0.5",
    "transformer": "model.backbone=vit_trial model.patch_stride=6 model.drop_path=0.3 "
    "loss.centre_weight=5e-4 model.classifier=circle model.classifier_scale=8 loss.circle_weight=0.1 "
    "finetune.freeze_stages=2",
    "osnet": "model.backbone=osnet_x0_25 model.parts=pcb model.stripes=2 model.pool=average_max "
    "loss.unit_triplet_weight=1 finetune.freeze_stages=3",
}
