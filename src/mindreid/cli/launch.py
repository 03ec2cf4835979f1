"""`mindreid launch`, which the scripts call."""

import logging
import os
import signal
from argparse import Namespace
from pathlib import Path

from mindreid.cli import eval as eval_command
from mindreid.cli.arguments import parse_arguments
from mindreid.cli.console import show_error
from mindreid.config import load_config
from mindreid.errors import UserError
from mindreid.launch.supervisor import Supervisor
from mindreid.launch.topology import ONE_RANK, Cluster, read_cluster, read_rank_table
from mindreid.training.batch_memory import killed_rank_advice
from mindreid.training.job import prepare_job


def _check_and_find_logs(command: Namespace, cluster: Cluster) -> Path:
    """Refuses bad input before any rank starts, and fetches weights and checks images once for all."""
    if command.command == "train":
        config = load_config(command.config, command.overrides)
        job = prepare_job(config, command.data_dir, command.output_dir, cluster.size)
        job.check_data()
        run = job.run
        if 0 in cluster.ranks:
            with run.locked():  # a live job's logs are not ours to write in
                pass
        return run.logs
    if command.command == "eval" and cluster.size > 1:
        eval_command.prepare(command)
    run_folder = getattr(command, "checkpoint", None) or Path()
    return (run_folder if run_folder.is_dir() and os.access(run_folder, os.W_OK) else Path()) / "logs"


def run(arguments: Namespace) -> int:
    command = parse_arguments(arguments.argv)
    if command.command == "launch":
        raise UserError("Give the command to launch, such as train, and 'launch' only once.")
    cluster, target = ONE_RANK, getattr(command, "device_target", None)
    if arguments.rank_table:
        if target not in (None, "Ascend"):
            raise UserError(f"A rank table is for Ascend. Leave it out on {target}.")
        cluster = read_rank_table(arguments.rank_table, arguments.ranks)
    elif arguments.ranks is not None:
        cluster = read_cluster(arguments.ranks)
    if command.command not in ("train", "eval", "doctor") and cluster.size > 1:
        raise UserError(f"'{command.command}' runs on one rank. Only train, eval and doctor run on several.")

    logging.getLogger("mindreid").setLevel(logging.ERROR)  # the ranks will say the same again
    logs = _check_and_find_logs(command, cluster)
    supervisor = Supervisor(cluster, logs, "" if command.command == "train" else f"{command.command}_")
    status = supervisor.run(["-m", "mindreid", *arguments.argv], on_cpu=target == "CPU")
    if status == 128 + signal.SIGKILL and command.command == "train":
        show_error(killed_rank_advice(load_config(command.config, command.overrides), cluster.size, target))
    return status
