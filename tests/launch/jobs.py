"""Starting real jobs through the scripts, and watching them."""

import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from tests.support import REPO, metrics

ENVIRONMENT = {"PYTHON": sys.executable}


class Job:
    """A command in a session of its own. Leaving the block ends whatever is left of it."""

    def __init__(self, command, **variables):
        self.output = open(f"output-{id(self)}", "w+")  # noqa: SIM115, PTH123
        self.mark = f"{os.getpid()}-{time.monotonic_ns()}"
        self.process = subprocess.Popen(
            [str(word) for word in command],
            env=os.environ | ENVIRONMENT | variables | {"TEST_JOB": self.mark},
            stdout=self.output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        print(self.text())
        self.output.close()

    def text(self):
        return os.pread(self.output.fileno(), 2**20, 0).decode()

    def processes(self, **variables):
        """All that descend from the command, orphans too, whose environment has these values."""
        wanted = (variables | {"TEST_JOB": self.mark}).items()
        everyone = psutil.process_iter(["environ"])
        return [process for process in everyone if wanted <= (process.info["environ"] or {}).items()]

    def worker(self, rank):
        (process,) = self.processes(MS_ROLE="MS_WORKER", RANK_ID=str(rank))
        return process

    def wait_until(self, condition, seconds=600):
        deadline = time.monotonic() + seconds
        while not condition():
            assert self.process.poll() is None, "the job ended early"
            assert time.monotonic() < deadline
            time.sleep(0.005)

    def wait_for_step(self, run, step):
        self.wait_until(lambda: len(metrics(run)) >= step)

    def finish(self, seconds=900):
        status = self.process.wait(seconds)
        assert not self.processes(), "processes were left behind"
        return status


def script(name, *words):
    return ["bash", REPO / "scripts" / f"run_{name}.sh", *words]


def on_ranks(ranks, *words):
    """A command that runs `python *words` under the real launcher. `ranks` is a count or a rank table."""
    cluster = (
        f"read_cluster({ranks})"
        if isinstance(ranks, int)
        else f"read_rank_table(pathlib.Path('{ranks}'), None)"
    )
    program = (
        f"import os, sys, pathlib; os.environ['PYTHONPATH'] = os.getenv('PYTHONPATH', '') + ':{REPO}';"
        "from mindreid.launch import supervisor, topology;"
        f"cluster = topology.{cluster};"
        "sys.exit(supervisor.Supervisor(cluster, pathlib.Path('logs')).run(sys.argv[1:]))"
    )
    return ["env", "GLOG_v=3", sys.executable, "-c", program, *words]


def succeeds(command, **variables):
    with Job(command, **variables) as job:
        assert job.finish() == 0
        return job.text()
