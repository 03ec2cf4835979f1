"""A launch refuses bad input before any rank starts, and then runs one command on every rank."""

import os
import signal
from collections.abc import Sequence
from pathlib import Path

from mindreid.api.arguments import Overrides
from mindreid.api.training import read_config
from mindreid.errors import UserError
from mindreid.launch.supervisor import Supervisor
from mindreid.launch.topology import ONE_RANK, Cluster, read_cluster, read_rank_table
from mindreid.training.batch_memory import killed_rank_advice
from mindreid.training.job import prepare_job


def choose_cluster(command: str, ranks: int | None, rank_table: Path | None, target: str | None) -> Cluster:
    if rank_table and target not in (None, "Ascend"):
        raise UserError(f"A rank table is for Ascend. Leave it out on {target}.")
    if rank_table:
        cluster = read_rank_table(rank_table, ranks)
    else:
        cluster = ONE_RANK if ranks is None else read_cluster(ranks)
    if command not in ("train", "eval", "doctor") and cluster.size > 1:
        raise UserError(f"'{command}' runs on one rank. Only train, eval and doctor run on several.")
    return cluster


def launch(argv: Sequence[str], cluster: Cluster, target: str | None, model: Path | None = None) -> int:
    """The logs go in the model's run if that can be written, and else in the working directory."""
    folder = model if model and model.is_dir() and os.access(model, os.W_OK) else Path()
    supervisor = Supervisor(cluster, folder / "logs", f"{argv[0]}_")
    return supervisor.run(["-m", "mindreid", *argv], on_cpu=target == "CPU")


def launch_training(
    argv: Sequence[str],
    cluster: Cluster,
    target: str | None,
    config: Path,
    overrides: Overrides,
    sources: Sequence[Path],
    output_dir: Path,
) -> tuple[int, str | None]:
    """This fetches weights and checks images once for all ranks. It returns the status, and any advice."""
    recipe = read_config(config, overrides)
    job = prepare_job(recipe, sources, output_dir, cluster.size)
    job.check_data()
    if 0 in cluster.ranks:
        with job.run.locked():  # a live job's logs are not ours to write in
            pass
    logs = job.run.logs
    del job  # a large dataset's table would stay in memory for the whole run
    status = Supervisor(cluster, logs, "").run(["-m", "mindreid", *argv], on_cpu=target == "CPU")
    was_killed = status == 128 + signal.SIGKILL
    return status, killed_rank_advice(recipe, cluster.size, target) if was_killed else None
