"""Times a recipe's `mindreid train` and `Embedder` beside PyTorch, on the same batches, loading included."""

import json
import re
import statistics
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.processes import MINDREID, Finished, run
from mindreid.config import load_config
from mindreid.data.loader import Loader
from mindreid.storage.model import load_model
from mindreid.training.job import Job, prepare_job

# MindSpore tunes its thread splits over its first five steps. PyTorch is steady from its second.
OUR_SETTLING_STEPS, THEIR_SETTLING_STEPS = 5, 2


@dataclass(frozen=True)
class Settings:
    torch_python: str | None
    modes: Sequence[str]
    steps: int
    embedding_batches: Sequence[int]
    exports: bool
    overrides: Sequence[str]


def _training_line(name: str, rates: list[float], process: Finished, ours: float | None = None) -> float:
    rate = statistics.harmonic_mean(rates)
    spread, ratio = (
        f"{min(rates):.2f} to {max(rates):.2f}",
        f"; mindreid is {ours / rate:.2f}x" if ours else "",
    )
    print(f"  train  {name:14}{rate:.2f} images/s ({spread}), {process.peak_gib:.1f} GiB{ratio}", flush=True)
    return rate


def _embedding_line(name: str, found: dict, counts: Sequence[int], ours: dict | None = None) -> None:
    cells = [
        f"batch {count}: {found[count]:.1f} images/s"
        + (f" (mindreid is {ours[count] / found[count]:.2f}x)" if ours else "")
        for count in map(str, counts)
    ]
    start = (
        f"; first result after {found['first']:.1f} s, {found['peak']:.1f} GiB" if "first" in found else ""
    )
    print(f"  embed  {name:14}{', '.join(cells)}{start}", flush=True)


def _embed(name: str, model: Path, paths: list[str], counts: Sequence[int]) -> dict:
    process = run(
        [sys.executable, "-m", "benchmarks.embedding_case", model, list(counts), *paths[: max(counts)]]
    )
    found = process.figures() | {"peak": process.peak_gib}
    _embedding_line(name, found, counts)
    return found


def _save_and_export(job: Job, paths: list[str], counts: Sequence[int]) -> None:
    model, began = load_model(job.run.path), time.perf_counter()
    model.save(job.run.path / "copy.safetensors")
    print(f"  save   {job.run.model.stat().st_size / 1e6:.0f} MB in {time.perf_counter() - began:.2f} s")
    for kind in ("mindir", "onnx"):
        file = job.run.path / f"model.{kind}"
        process = run([*MINDREID, "export", "--checkpoint", job.run.path, "--file_name", file])
        print(f"  export {kind:14}{process.seconds:.0f} s, {process.peak_gib:.1f} GiB")
        _embed(kind, file, paths, counts)


def compare(recipe: str, data: Path, settings: Settings, scratch: Path) -> None:
    """From random weights, and past any frozen start."""
    words = ["model.pretrained=null", "finetune.freeze_epochs=0", "train.log_every=1", "train.evaluate=false"]
    words += [f"train.max_steps={OUR_SETTLING_STEPS + settings.steps}", *settings.overrides]
    job, counts = (
        prepare_job(load_config(Path(recipe), words), [data], scratch / "run"),
        settings.embedding_batches,
    )
    job.check_data()  # so the timed run has seen the dataset before
    loader, (height, width) = Loader(job.datasets, job.config), job.config.data.image_size
    paths = [crop.path for crop in loader.crops]
    print(f"{recipe}, {height}x{width}, batch {job.config.data.batch_size}", flush=True)

    command = [*MINDREID, "train", "--config", recipe, "--data_dir", data, "--output_dir", job.run.path]
    process = run([*command, "--device_target", "CPU", *words], job.run.metrics)
    compiling = re.search(r"Compiled in (\d+) s", process.output)[1]
    print(f"  start  compiled in {compiling} s; first step done after {process.first_write:.0f} s")
    rates = [json.loads(line)["images_per_second"] for line in job.run.metrics.read_text().splitlines()]
    our_rate = _training_line("mindreid", rates[OUR_SETTLING_STEPS:], process)
    ours = _embed("checkpoint", job.run.path, paths, counts) if counts else {}

    batches = [
        batch.tolist() for _, batch in loader.planner.steps(range(THEIR_SETTLING_STEPS + settings.steps))
    ]
    given = {
        "paths": paths,
        "labels": loader.planner.labels.tolist(),
        "batches": batches,
        "embedding_batches": counts,
    }
    (scratch / "job.json").write_text(json.dumps(job.config.model_dump(mode="json") | given))
    for mode in settings.modes if settings.torch_python else ():
        process = run([settings.torch_python, "-m", "benchmarks.torch_training", scratch / "job.json", mode])
        _training_line(mode, process.figures()["steps"][THEIR_SETTLING_STEPS:], process, our_rate)
        if counts:
            _embedding_line(mode, process.figures(), counts, ours)
    if settings.exports:
        _save_and_export(job, paths, counts)
