"""Starts a node's ranks as children of this process, so that their real statuses reach it.

msrun's own waiting loses them: it exits 0 on Ctrl-C, orphans its workers on SIGTERM, and kills those that
are still saving. So msrun only starts the ranks, and this process adopts them when it exits.
"""

import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from mindreid.device.ranks import RANK_TABLE_VARIABLES
from mindreid.errors import RunError, UserError
from mindreid.launch.hccl import hccl_variables
from mindreid.launch.lifeline import LIFELINE
from mindreid.launch.topology import Cluster

SCHEDULER = "scheduler"

_SHIM = Path(__file__).parent / "bin" / "python"
_PR_SET_CHILD_SUBREAPER = 36
_MSRUN = "from mindspore.parallel.cluster.run import main; main()"  # this interpreter's, whatever PATH has
_DEFAULTS = {
    "MS_RETRY_INTERVAL_LOWER": "1",  # seconds between attempts to connect
    "MS_RETRY_INTERVAL_UPPER": "1",
    "MS_RECEIVE_MSG_TIMEOUT": "1800",  # a rank may wait long for another to compile or save
    "MS_CPU_COMM_OP_TIMEOUT": "1800",
    "HCCL_CONNECT_TIMEOUT": "1800",  # HCCL links two cards when both first need it, and waits only 120
}


def _adopt_orphans() -> None:
    if sys.platform != "linux" or ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise UserError("Several ranks need Linux 3.4 or later.")


def _run_msrun(cluster: Cluster, argv: Sequence[str], environment: dict[str, str], bind_cores: bool) -> None:
    _adopt_orphans()
    options = {
        "worker_num": cluster.size,
        "local_worker_num": len(cluster.devices),
        "node_rank": cluster.node_rank,
        "master_addr": cluster.address,
        "master_port": cluster.port,
        "log_dir": environment["MINDREID_PIDS"],
        "bind_core": bind_cores,
        "join": False,
    }
    if cluster.rank_table:
        options["rank_table_file"] = cluster.rank_table
    command = [
        sys.executable,
        "-c",
        _MSRUN,
        *(f"--{key}={value}" for key, value in options.items()),
        "python",
    ]
    environment = _DEFAULTS | hccl_variables(cluster) | {"MS_WORKER_IP": cluster.own_address()} | environment
    environment["MINDREID_PLACES"] = " ".join(f"{rank}:{cluster.devices[rank]}" for rank in cluster.ranks)
    result = subprocess.run([*command, *argv], env=environment, capture_output=True, start_new_session=True)
    if result.returncode:
        raise RunError(f"msrun could not start the ranks:\n{result.stderr.decode(errors='replace')[-2000:]}")


def _read_pids(folder: Path, names: list[str]) -> dict[str, int]:
    deadline = time.monotonic() + 10
    while absent := [
        name for name in names if not ((folder / name).exists() and (folder / name).read_text())
    ]:
        if time.monotonic() > deadline:
            hint = (
                " MASTER_ADDR must be an address of the node with NODE_RANK=0." if SCHEDULER in absent else ""
            )
            raise RunError(f"These did not start: {', '.join(absent)}.{hint}")
        time.sleep(0.05)
    return {name: int((folder / name).read_text()) for name in names}


def process_names(cluster: Cluster) -> list[str]:
    """This node's processes, its lowest rank first."""
    names = [f"rank_{rank}" for rank in cluster.ranks]
    return [*names, SCHEDULER] if cluster.size > 1 and cluster.node_rank == 0 else names


def spawn(cluster: Cluster, argv: Sequence[str], log_prefix: str, on_cpu: bool) -> dict[str, int]:
    """Runs `python *argv` for each rank. Returns their ids by name; each logs to `log_prefix`NAME.log."""
    with tempfile.TemporaryDirectory() as pids:
        # A platform's own rank table would otherwise turn each rank into part of another job.
        environment = {name: os.environ[name] for name in os.environ.keys() - RANK_TABLE_VARIABLES} | {
            "PATH": f"{_SHIM.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
            "PYTHONUNBUFFERED": "1",
            "MINDREID_PYTHON": sys.executable,
            "MINDREID_PIDS": pids,
            "MINDREID_LOGS": log_prefix,
            LIFELINE: str(os.getpid()),
        }
        if cluster.size > 1:
            _run_msrun(cluster, argv, environment, bind_cores=not on_cpu and bool(shutil.which("npu-smi")))
        else:
            card = {"DEVICE_ID": str(cluster.devices[0])} if cluster.rank_table else {}
            os.posix_spawn(_SHIM, [str(_SHIM), *argv], environment | card | {"RANK_ID": "0"}, setpgroup=0)
        return _read_pids(Path(pids), process_names(cluster))
