"""Two nodes, as two network namespaces joined by a virtual cable."""

import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.launch.jobs import Job, script
from tests.support import metrics, train_words

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("ip"), reason="needs root and iproute2"),
]

SHORT = ["train.max_steps=3", "device.layers=native"]


def ip(*words):
    subprocess.run(["ip", *words], check=True)


@pytest.fixture
def nodes():
    names = [f"mindreid-{os.getpid()}-{node}" for node in (0, 1)]
    with ExitStack() as stack:
        for name in names:
            ip("netns", "add", name)
            stack.callback(ip, "netns", "delete", name)
        ip("-n", names[0], "link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", names[1])
        for node, name in enumerate(names):
            ip("-n", name, "address", "add", f"10.77.0.{node + 1}/24", "dev", "cable")
            for device in ("lo", "cable"):
                ip("-n", name, "link", "set", device, "up")
        yield names


def start(nodes, node, data, run):
    command = [
        "ip",
        "netns",
        "exec",
        nodes[node],
        *script("distribute_train", 1, *train_words(data, run, *SHORT)),
    ]
    return Job(command, NNODES="2", NODE_RANK=str(node), MASTER_ADDR="10.77.0.1")


def test_a_job_spans_two_nodes(nodes, pedestrians):
    with start(nodes, 0, pedestrians, "run") as first, start(nodes, 1, pedestrians, "run") as second:
        assert (first.finish(), second.finish()) == (0, 0)
        assert "rank-1" in first.text()
        assert "2 x CPU" in second.text()
    assert len(metrics(Path("run"))) == 3
    assert {log.name for log in Path("run/logs").iterdir()} == {"rank_0.log", "rank_1.log", "scheduler.log"}


def test_nodes_that_do_not_share_the_folder_are_refused(nodes, pedestrians):
    with start(nodes, 0, pedestrians, "here") as first, start(nodes, 1, pedestrians, "there") as second:
        for job in (first, second):
            assert job.finish() == 2
            assert "storage that every node shares" in job.text()
            assert "Compiling" not in job.text()
