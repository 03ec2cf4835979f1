"""Datasets that mindreid 0.2 read otherwise than today's code, and the runs that it stored for them.

With that release on `PYTHONPATH`, `python tests/storage/misread.py` writes `release_0_2/` again. Each
run there has the release's own recipe, split and model file, but one small array in place of the weights.
"""

import csv
import hashlib
import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

STORED = Path(__file__).with_name("release_0_2")
SHOTS = [(who, shot) for who in range(1, 9) for shot in range(3)]
WORDS = {"person_zero": ["data.train_on_all=true"]}


def _save(root, name, seed, flicker=0):
    """A PPM, whose bytes no library decides."""
    blocks = np.frombuffer(hashlib.shake_256(str(seed).encode()).digest(96), np.uint8).reshape(8, 4, 3)
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    pixels = blocks.repeat(4, 0).repeat(4, 1) // 2 + np.uint8(flicker)
    (root / name).write_bytes(b"P6 16 32 255 " + pixels.tobytes())
    return name


def _manifest(root, header, cells, encoding="utf-8", more=()):
    rows = [
        [_save(root, f"{who}_{shot}.ppm", (who, shot)), *cells(who, shot)] for who, shot in [*SHOTS, *more]
    ]
    with (root / "m.csv").open("w", newline="", encoding=encoding) as file:
        csv.writer(file).writerows([["path", *header], *rows])
    return root / "m.csv"


def _folders(root, name, seed=lambda who, shot: (who, shot)):
    for who, shot in SHOTS:
        _save(root, name(who, shot), seed(who, shot), flicker=shot)
    return root


def _market(who, shot, folders, nested):
    side, number = folders[0 if who <= 5 else 2 if shot else 1], f"{who % 8:04d}"
    return f"{side}/{f'{number}/' * nested}{number}_c{shot + 1}s1_000001_00.ppm"


CASES = {
    "floats": lambda root: _manifest(root, ["identity"], lambda who, shot: [f"{who}.0" if shot else who]),
    "unknown": lambda root: _manifest(
        root, ["identity"], lambda who, shot: [who if who < 9 else "unknown"], more=[(9, 0), (10, 0)]
    ),
    "bbox": lambda root: _manifest(root, ["identity", "bbox"], lambda who, shot: [who, "[2, 4, 12, 24]"]),
    "bad_bbox": lambda root: _manifest(root, ["identity", "bbox"], lambda who, shot: [who, "left"]),
    "cp1252": lambda root: _manifest(root, ["identity"], lambda who, shot: [f"Müller{who}"], "cp1252"),
    "cameras": lambda root: _folders(root, lambda *at: _market(*at, ["train", "query", "gallery"], True)),
    "person_zero": lambda root: _folders(
        root, lambda *at: _market(*at, ["bounding_box_train", "query", "bounding_box_test"], False)
    ),
    "bursts": lambda root: _folders(root, lambda who, shot: f"{who}/{shot}.ppm", lambda who, shot: who),
}


def deep_picture():
    return Image.fromarray((7600 + 9 * np.arange(32 * 16).reshape(32, 16)).astype(np.uint16))


def _store_runs():
    from mindreid.checkpoint.model import SavedModel

    from mindreid.config import load_config
    from mindreid.data.images import load_image
    from mindreid.training.job import prepare_job

    for name, write in CASES.items():
        shutil.rmtree(STORED / name, ignore_errors=True)
        with tempfile.TemporaryDirectory() as folder:
            config = load_config(Path(__file__).parents[1] / "tiny.yaml", WORDS.get(name, []))
            job = prepare_job(config, [write(Path(folder))], STORED / name)
            job.check_data()
            job.run.path.mkdir(parents=True)
            job.run.begin(config, job.datasets, 0)
            model = SavedModel({"w": np.ones(2, np.float32)}, config, job.identities, 1, job.trained_pictures)
            model.save(job.run.model)
            job.run.metrics.unlink()
            job.run.split(0).write_bytes(job.run.split(0).read_bytes().replace(folder.encode(), b"/data"))
    levels = np.unique(load_image(deep_picture(), config.data)).tolist()
    print(f"The fingerprint is {model.card.fingerprint}, and the deep picture's levels are {levels}.")


if __name__ == "__main__":
    _store_runs()
