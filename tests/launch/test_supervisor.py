"""The launcher over real msrun, with small programs for ranks."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from psutil import wait_procs

from mindreid.errors import UserError
from mindreid.launch.topology import read_cluster, read_rank_table
from tests.launch.jobs import Job, on_ranks, script, succeeds
from tests.support import REPO, train_words

RANK = """
import os, signal, subprocess, sys, time
from mindreid.launch.lifeline import exit_with_launcher
exit_with_launcher()
rank = int(os.environ["RANK_ID"]) if os.environ["MS_ROLE"] == "MS_WORKER" else None
"""
TABLE = {
    "server_list": [
        {"device": [{"device_id": "0", "rank_id": "0"}, {"device_id": "1", "rank_id": "1"}]},
        {"device": [{"device_id": "6", "rank_id": "2"}, {"device_id": "7", "rank_id": "3"}]},
    ]
}


def test_a_failing_rank_gives_its_error_and_status_and_nothing_is_left():
    program = """
subprocess.Popen(["sleep", "600"], start_new_session=True)
print("hello from", rank)
time.sleep(3 if rank == 1 else 600)
print("the cause")
sys.exit(7)
"""
    with Job(on_ranks(2, "-c", RANK + program)) as job:
        assert job.finish(60) == 7
        assert (
            job.text().index("hello from 0")
            < job.text().index("the cause")
            < job.text().index("rank_1 failed")
        )
    assert Path("logs/rank_0.log").read_text() == "hello from 0\n"


SAVES_SLOWLY = """
def save(*_):
    time.sleep(1 + (rank or 0))
    print("saved", rank)
    sys.exit(143)
signal.signal(signal.SIGTERM, save)
print("ready")
time.sleep(600)
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_ranks_get_to_save_however_the_launcher_is_stopped(number):
    logs = [Path(f"logs/rank_{rank}.log") for rank in (0, 1)]
    with Job(on_ranks(2, "-c", RANK + SAVES_SLOWLY)) as job:
        job.wait_until(lambda: "ready" in job.text() and "ready" in logs[1].read_text())
        ranks = job.processes()
        job.process.send_signal(number)
        if number == signal.SIGKILL:
            assert not wait_procs(ranks, 30)[1]
        else:
            assert job.finish(60) == 128 + number
    assert [log.read_text() for log in logs] == ["ready\nsaved 0\n", "ready\nsaved 1\n"]


def test_a_rank_table_starts_this_nodes_cards():
    Path("table.json").write_text(json.dumps(TABLE))
    launcher = """
import pathlib, sys
from mindreid.launch import supervisor, topology
table = topology.read_rank_table(pathlib.Path("table.json"), 2)
names = "RANK_ID DEVICE_ID RANK_SIZE RANK_TABLE_FILE".split()
program = f"import os; print(*map(os.getenv, {names}))"
sys.exit(supervisor.Supervisor(table, pathlib.Path()).run(["-c", program]))
"""
    succeeds([sys.executable, "-c", launcher], NODE_RANK="1")
    table = Path("table.json").resolve()
    assert [Path(f"rank_{rank}.log").read_text() for rank in (2, 3)] == [
        f"2 6 4 {table}\n",
        f"3 7 4 {table}\n",
    ]
    with pytest.raises(UserError, match="needs NODE_RANK"):
        read_rank_table(table, 2)


def test_one_host_binds_to_loopback(monkeypatch):
    monkeypatch.setenv("MASTER_ADDR", "left-over.invalid")
    cluster = read_cluster(2)
    assert cluster.address == cluster.own_address() == "127.0.0.1"


@pytest.mark.parametrize(
    ("words", "variables", "message"),
    [
        (["3"], {}, "does not divide among 3 ranks"),
        ([], {}, "must be N"),
        (["2"], {"NNODES": "2", "NODE_RANK": "0"}, "needs MASTER_ADDR"),
        (["2"], {"PYTHON": "/absent/python"}, "not a program"),
    ],
)
def test_the_script_refuses_at_once(pedestrians, words, variables, message):
    with Job(script("distribute_train", *words, *train_words(pedestrians, "run")), **variables) as job:
        assert job.finish(60) == 2
        assert message in job.text()
    assert not Path("run").exists()


def test_an_unsupported_mindspore_is_named_and_the_users_pythonpath_is_kept(tmp_path):
    (tmp_path / "mindspore-2.2.0.dist-info").mkdir()
    (tmp_path / "mindspore-2.2.0.dist-info/METADATA").write_text("Name: mindspore\nVersion: 2.2.0\n")
    with Job(script("export"), PYTHONPATH=str(tmp_path)) as job:
        assert job.finish(60) == 2
        assert "mindspore 2.2.0 is not supported. mindreid needs mindspore==2.10.*" in job.text()


def test_an_unsupported_python_is_named():
    program = (
        "import runpy, sys; sys.version_info = (3, 13, 0); runpy.run_path(sys.argv[1], run_name='__main__')"
    )
    command = [sys.executable, "-c", program, REPO / "scripts/check_environment.py", "--python-only"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2
    assert "needs Python 3.10, 3.11 or 3.12" in result.stderr
