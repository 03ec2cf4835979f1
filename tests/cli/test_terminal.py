import fcntl
import os
import pty
import signal
import struct
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

import pytest

from mindreid.storage.model import checkpoint_steps
from tests.support import REPO, train_words


@pytest.mark.slow
def test_a_terminal_gets_a_bar_a_profile_is_recorded_and_ctrl_c_saves(pedestrians):
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 160, 0, 0))
    words = train_words(
        pedestrians, "run", "train.epochs=1000", "device.layers=native", "train.profile_steps=2"
    )
    with subprocess.Popen(
        [sys.executable, REPO / "train.py", *words], stdout=terminal, stderr=terminal
    ) as process:
        os.close(terminal)
        shown = b""
        try:
            while b"epoch 2" not in shown:
                shown += os.read(screen, 4096)
        finally:
            process.send_signal(signal.SIGINT)
        with suppress(OSError):
            while text := os.read(screen, 4096):
                shown += text
    assert process.returncode in (130, 143), shown.decode()  # within a graph, MindSpore turns it into SIGTERM
    assert b"/11000 [" in shown
    assert b"step 1/" not in shown
    assert f"checkpoint at step {checkpoint_steps(Path('run'))[0]}".encode() in shown
    assert any(b"Conv2D" in path.read_bytes() for path in Path("run/profile").rglob("*") if path.is_file())
