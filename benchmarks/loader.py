"""Times the training loader at 256x128 on one core, beside torchreid's if its interpreter is given."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from mindreid.config import make_config
from mindreid.data.formats import read_dataset
from mindreid.data.loader import Loader
from mindreid.data.sampler import steps_per_epoch


def draw_photos(folder: Path) -> None:
    """64 JPEGs of 12 megapixels and about 3 MB."""
    rng = np.random.default_rng(0)
    photo = Image.fromarray(rng.integers(0, 256, (375, 500, 3), np.uint8)).resize((4000, 3000))
    photo.save(folder / ".photo.jpg", quality=85)
    for index in range(64):
        (folder / str(index // 4)).mkdir(exist_ok=True)
        (folder / str(index // 4) / f"{index}.jpg").hardlink_to(folder / ".photo.jpg")


def rate(loader: Loader, steps: range) -> float:
    began = time.perf_counter()
    return sum(len(batch.images) for batch in loader.batches(steps)) / (time.perf_counter() - began)


def compare(name: str, data: Path, torchreid_python: str | None, scratch: Path) -> None:
    uncached, cached = (make_config({"data.workers": 0} | more) for more in ({"data.cache_mb": 0}, {}))
    datasets = [read_dataset(data, cached.data)]
    epoch, loader = steps_per_epoch(datasets, cached.data), Loader(datasets, cached)
    rates = {
        "first epoch": rate(loader, range(epoch)),
        "second epoch": rate(loader, range(epoch, 2 * epoch)),
        "no cache": rate(Loader(datasets, uncached), range(epoch)),
    }
    print(name)
    peer = None
    if torchreid_python:
        rows = zip(loader.planner.labels, loader.crops, strict=True)
        (scratch / "list").write_text("".join(f"{label} {crop.path}\n" for label, crop in rows))
        command = [
            torchreid_python,
            Path(__file__).with_name("torchreid_loader.py"),
            scratch / "list",
            str(epoch),
        ]
        peer = float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split()[-1])
        print(f"  {'torchreid':24}{peer:9.1f} images/s")
    for case, value in rates.items():
        print(f"  {'mindreid, ' + case:24}{value:9.1f} images/s" + (f"  {value / peer:.1f}x" if peer else ""))


def time_loader(data: Path, torchreid_python: str | None) -> None:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        compare(data.name, data, torchreid_python, scratch)
        draw_photos(scratch)
        compare("12-megapixel photos", scratch, torchreid_python, scratch)
    os.sched_setaffinity(0, cores)
