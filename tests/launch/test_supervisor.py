"""The launcher over real msrun, with small programs for ranks."""

import json
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from psutil import wait_procs

from mindreid.device.session import start_device
from mindreid.errors import UserError
from mindreid.launch.hccl import hccl_variables
from mindreid.launch.lifeline import LIFELINE
from mindreid.launch.topology import Cluster, read_cluster, read_rank_table
from tests.launch.jobs import Job, on_ranks, script, succeeds
from tests.support import REPO, tiny_config, train_words

RANK = """
import os, signal, subprocess, sys, time
from mindreid.launch.lifeline import exit_with_launcher
exit_with_launcher()
rank = int(os.environ["RANK_ID"]) if os.environ["MS_ROLE"] == "MS_WORKER" else None
"""
TABLE = {
    "server_list": [
        {"server_id": "127.0.0.1", "device": [{"device_id": "0", "rank_id": "0"}]},
        {"device": [{"device_id": "6", "rank_id": "2"}, {"device_id": "7", "rank_id": "1"}]},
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
    table = Path("table.json").resolve()
    table.write_text(json.dumps(TABLE))
    names = ["MS_ROLE", "MS_NODE_ID", "DEVICE_ID", "MS_WORKER_NUM", "MS_SCHED_HOST", "RANK_TABLE_FILE"]
    program = f"import os; print(*map(os.getenv, {names}), os.getenv('MINDSPORE_HCCL_CONFIG_PATH'))"
    # A rank that ends while msrun still runs loses its status, so this one waits until it is adopted.
    program += f"\nimport time\nwhile os.getppid() != int(os.environ['{LIFELINE}']): time.sleep(0.05)"
    succeeds(on_ranks(table, "-c", program), NODE_RANK="1", MINDSPORE_HCCL_CONFIG_PATH="another.json")
    assert [Path(f"logs/rank_{rank}.log").read_text() for rank in (1, 2)] == [
        f"MS_WORKER 1 7 3 127.0.0.1 {table} None\n",
        f"MS_WORKER 2 6 3 127.0.0.1 {table} None\n",
    ]


def test_a_rank_table_is_read_with_the_nodes_variables(monkeypatch):
    table = Path("table.json")
    table.write_text(json.dumps(TABLE))
    with pytest.raises(UserError, match="needs NODE_RANK"):
        read_rank_table(table, 2)
    monkeypatch.setenv("NODE_RANK", "1")
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "5,6,7")
    assert read_rank_table(table, 2).devices == {2: 1, 1: 2}
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "6")
    with pytest.raises(UserError, match=r"uses devices \[7\]"):
        read_rank_table(table, 2)
    table.write_text(json.dumps(TABLE).replace("127.0.0.1", "node_0").replace('"7"', '"6"'))
    with pytest.raises(UserError, match="each device only once"):
        read_rank_table(table, 2)
    monkeypatch.delenv("ASCEND_RT_VISIBLE_DEVICES")
    table.write_text(json.dumps(TABLE).replace("127.0.0.1", "node_0"))
    with pytest.raises(UserError, match="needs MASTER_ADDR"):
        read_rank_table(table, 2)


def test_hccl_gets_ports_that_no_other_job_has_unless_the_user_chose(monkeypatch):
    cluster = read_cluster(2)
    first = hccl_variables(cluster)
    assert first["HCCL_IF_IP"] == "127.0.0.1"
    with socket.create_server(("127.0.0.1", int(first["HCCL_IF_BASE_PORT"]) + 7)):
        second = hccl_variables(cluster)
        assert abs(int(second["HCCL_IF_BASE_PORT"]) - int(first["HCCL_IF_BASE_PORT"])) >= 32
    monkeypatch.setenv("HCCL_SOCKET_IFNAME", "eth1")
    monkeypatch.setenv("HCCL_IF_BASE_PORT", "50000")
    assert hccl_variables(cluster) == {}


def test_nodes_agree_on_hccls_ports():
    def base(node, port):
        return hccl_variables(Cluster(2, {node: 0}, node, port=port)).get("HCCL_IF_BASE_PORT")

    assert base(0, 8118) is None
    assert base(0, 8119) != base(0, 8120)
    with socket.create_server(("127.0.0.1", int(taken := base(0, 8119)))):
        assert base(1, 8119) == taken


def test_a_command_with_no_device_runs_as_one_rank(pedestrians):
    command, words = [sys.executable, "-m", "mindreid", "launch"], ["data", "--data_dir", pedestrians]
    assert "No faults." in succeeds([*command, *words])
    for more, message in ((["--ranks", "2"], "runs on one rank"), (["launch"], "only once")):
        with Job([*command, *more, *words]) as job:
            assert job.finish(60) == 2
            assert message in job.text()


def test_ranks_that_a_platform_started_are_refused(monkeypatch):
    monkeypatch.setenv("RANK_TABLE_FILE", "table.json")
    monkeypatch.setenv("RANK_ID", "1")
    with pytest.raises(UserError, match=r"run_rank_table_train\.sh once on each node"):
        start_device(tiny_config())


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
