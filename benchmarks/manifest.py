"""Times reading and splitting a manifest and planning its first epoch. Images are not checked."""

import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from mindreid.config import make_config
from mindreid.data.loader import Loader
from mindreid.training.job import prepare_job


def measure(rows: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        manifest = Path(folder, "manifest.csv")
        with manifest.open("w", encoding="utf-8") as file:
            file.write("path,identity,camera,sequence\n")
            for row in range(rows):
                file.write(
                    f"牧场/{row // 20:07d}/frame_{row:08d}.jpg,cow{row // 20},gate{row % 7},t{row // 5}\n"
                )
        began = time.perf_counter()
        job = prepare_job(make_config({"model.pretrained": None}), [manifest], Path(folder, "run"))
        Loader(job.datasets, job.config).planner.epoch(0)
        seconds = time.perf_counter() - began
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return f"{rows:>9,} rows: {seconds:5.1f} s, peak {peak_mb} MB"


def time_manifests() -> None:
    for count in (100_000, 300_000, 1_000_000):
        with ProcessPoolExecutor(1) as fresh_process:
            print(fresh_process.submit(measure, count).result())
