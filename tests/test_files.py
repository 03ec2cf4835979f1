"""What a write does to whatever already has the name."""

import errno
import os
import signal
from pathlib import Path

import pytest

from mindreid import files
from mindreid.errors import RunError
from tests.support import run_python

KILLED_WRITE = """
import os, sys, pathlib, mindreid.files as files
with files.replacing(pathlib.Path(sys.argv[1])) as draft, files.replacing(draft) as inner:
    inner.write_text("half")
    os.kill(os.getpid(), 9)
"""


def names():
    return sorted(path.name for path in Path().iterdir())


@pytest.mark.parametrize("name", ["out.json", ".hidden", "长" * 85])
def test_the_next_write_removes_what_a_killed_one_left(name):
    Path(name).write_text("old")
    assert run_python("-c", KILLED_WRITE, name).returncode == -signal.SIGKILL
    assert (Path(name).read_text(), len(names())) == ("old", 2)
    files.write_text(Path(name), "new")
    assert (Path(name).read_text(), names()) == ("new", [name])


def test_only_abandoned_drafts_are_removed():
    dead = 2**22 + 1  # above the largest process id
    kept = [f".a.{os.getpid()}.partial", f".b.{dead}.partial", "a.partial", ".a.partial"]
    gone = [f".a.{dead}.partial", f"..a.{dead}.partial.{dead}.partial", ".old.1.partial"]  # as 0.2 named them
    for name in kept + gone:
        Path(name).touch()
    for name in (".old.1.partial", "a.partial"):
        os.utime(name, (0, 0))
    files.write_text(Path("a"), "new")
    assert names() == sorted(["a", *kept])


def test_nobody_else_can_read_a_draft():
    with files.replacing(Path("a")) as draft:
        draft.touch()
        assert draft.parent.stat().st_mode & 0o077 == 0
    Path("plain").touch()
    assert Path("a").stat().st_mode == Path("plain").stat().st_mode


def test_a_pipe_that_appears_during_the_write_is_not_replaced():
    with pytest.raises(files.UserError, match="something else"), files.replacing(Path("a")) as draft:
        draft.touch()
        os.mkfifo("a")
    assert Path("a").is_fifo()


def test_a_full_temporary_folder_is_named():
    with pytest.raises(RunError, match=r"No space left.*TMPDIR"), files.scratch_mindir() as path:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert not path.parent.exists()
