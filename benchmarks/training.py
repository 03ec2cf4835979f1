"""Times train.py beside PyTorch eager float32 on the same batches, loading included. Use an idle machine."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mindreid.config import load_config
from mindreid.data.loader import Loader
from mindreid.data.pedestrians import draw_pedestrians
from mindreid.training.job import Job, prepare_job

REPO = Path(__file__).parents[1]
TIMED_STEPS = {"resnet18": 20, "resnet50": 4}
# MindSpore tunes its thread splits over its first five steps. PyTorch is steady from its second.
SETTLING_STEPS = {"mindreid": 5, "PyTorch": 2}


def measure(name: str, command: list[object], metrics: Path) -> float:
    """Prints a row, and returns the images a second."""
    began = time.perf_counter()
    process = subprocess.Popen([str(word) for word in command], cwd=REPO, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed with status {os.waitstatus_to_exitcode(status)}.")
    rates = [json.loads(line)["images_per_second"] for line in metrics.read_text().splitlines()]
    steady = rates[SETTLING_STEPS[name] :]
    rate = statistics.harmonic_mean(steady)
    print(
        f"  {name:9}{rate:7.2f} images/s (steps from {min(steady):.2f} to {max(steady):.2f}), "
        f"peak {usage.ru_maxrss / 2**20:.1f} GiB, {time.perf_counter() - began:.0f} s for {len(rates)} steps",
        flush=True,
    )
    return rate


def torch_job(job: Job, steps: int) -> dict[str, object]:
    config, loader = job.config, Loader(job.datasets, job.config)
    return {
        "backbone": config.model.backbone,
        "weights": str(job.origin.file),
        "size": config.data.image_size,
        "interpolation": config.data.interpolation,
        "pad": config.augment.pad,
        "workers": config.data.workers,
        "paths": [crop.path for crop in loader.crops],
        "labels": loader.planner.labels.tolist(),
        "batches": [batch.tolist() for _, batch in loader.planner.steps(range(steps))],
    }


def compare(recipe: str, data: Path, torch_python: str, overrides: list[str], scratch: Path) -> None:
    path, run = REPO / "configs" / f"{recipe}.yaml", scratch / recipe
    ours, theirs = (TIMED_STEPS[recipe] + SETTLING_STEPS[name] for name in ("mindreid", "PyTorch"))
    overrides = [*overrides, f"train.max_steps={ours}", "train.log_every=1", "train.evaluate=false"]
    job = prepare_job(load_config(path, overrides), [data], run)
    height, width = job.config.data.image_size
    print(f"{recipe}, {height}x{width}, batch {job.config.data.batch_size}")

    command = [sys.executable, "train.py", "--config", path, "--data_dir", data, "--output_dir", run]
    our_rate = measure("mindreid", [*command, "--device_target", "CPU", *overrides], job.run.metrics)
    case, metrics = scratch / "torch.json", scratch / "torch.jsonl"
    case.write_text(json.dumps(torch_job(job, theirs)))
    their_rate = measure("PyTorch", [torch_python, "-m", "benchmarks.torch_training", case, metrics], metrics)
    print(f"  mindreid is {our_rate / their_rate:.2f}x PyTorch")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch_python", required=True, help="an interpreter with torch and torchvision")
    parser.add_argument("--data_dir", type=Path, help="default: generated pedestrians")
    parser.add_argument("--recipe", action="append", choices=TIMED_STEPS, help="default: both")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="such as data.image_size=[384,128]")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data = arguments.data_dir.resolve() if arguments.data_dir else Path(folder, "data")
        if not arguments.data_dir:
            draw_pedestrians(data, 400, 2)
        for recipe in arguments.recipe or TIMED_STEPS:
            compare(recipe, data, arguments.torch_python, arguments.overrides, Path(folder))


if __name__ == "__main__":
    main()
