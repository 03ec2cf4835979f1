"""This module runs a MindIR file's own graph.

On CPU a child process runs it: the cap that selects a usable convolution holds for a whole process, slows
all else in it, and comes too late once anything has run there.
"""

import shutil
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

import mindspore as ms
import numpy as np

from mindreid.device import chips
from mindreid.device.ranks import environment_of_one
from mindreid.device.session import prefer_native_convolution
from mindreid.embedding.graphs import Runtime
from mindreid.errors import RunError, UserError
from mindreid.files import scratch_mindir

# It imports from where its parent does. `-m` would also import from the working directory.
_CHILD = f"import sys; sys.path[:] = sys.argv[3:]; from {__name__} import serve; serve(*sys.argv[1:3])"


class InProcess:
    def __init__(self, path: Path) -> None:
        with scratch_mindir() as copy:
            shutil.copyfile(path, copy)
            try:
                self._graph = ms.nn.GraphCell(ms.load(str(copy)))
            except RuntimeError:
                raise UserError(f"MindSpore {ms.__version__} cannot load {path}. Export it again.") from None

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        return self._graph(*map(ms.Tensor, inputs)).asnumpy().copy()


def _end(child: subprocess.Popen[bytes], connection: Connection) -> None:
    connection.close()
    child.kill()
    child.wait()


class InChild:
    """The child ends with this object, or when its pipe closes because this process has died."""

    def __init__(self, path: Path) -> None:
        self._path, self._turn = path, threading.Lock()
        self._connection, theirs = Pipe()
        with theirs:
            # Not multiprocessing's spawn, which would run the user's script again.
            child = subprocess.Popen(
                [sys.executable, "-c", _CHILD, str(theirs.fileno()), path, *sys.path],
                stdin=subprocess.DEVNULL,
                env=environment_of_one(),
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the parent to handle
            )
        weakref.finalize(self, _end, child, self._connection)
        self._requests = 0
        self._exchange(None)

    def _exchange(self, inputs: tuple[np.ndarray, ...] | None) -> np.ndarray:
        with self._turn:
            self._requests += 1
            try:
                self._connection.send((self._requests, inputs))
                number = None
                while number != self._requests:  # an interrupted call leaves its answer behind
                    number, answer = self._connection.recv()
            except (EOFError, OSError):
                raise RunError(f"The process that runs {self._path} has died. Is memory short?") from None
        if isinstance(answer, UserError):
            raise answer
        return answer

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        return self._exchange(inputs)


def open_mindir(path: Path) -> Runtime:
    return InChild(path) if chips.current_target() == "CPU" else InProcess(path)


def _serve(connection: Connection, path: Path) -> None:
    prefer_native_convolution()
    ms.set_device("CPU")
    ms.set_context(mode=ms.GRAPH_MODE)
    number, _ = connection.recv()
    try:
        graph = InProcess(path)
    except UserError as error:
        connection.send((number, error))
        return
    connection.send((number, None))
    while True:
        number, inputs = connection.recv()
        try:
            answer: np.ndarray | RunError = graph(*inputs)
        except (RuntimeError, MemoryError) as error:
            answer = RunError(f"MindSpore could not run {path}: {str(error).strip()[:300]}")
        connection.send((number, answer))


def serve(descriptor: str, path: str) -> None:
    with suppress(EOFError, ConnectionError):
        _serve(Connection(int(descriptor)), Path(path))
