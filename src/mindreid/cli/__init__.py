"""Arguments in, messages and exit codes out."""

import errno
import importlib
import io
import logging
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence

from mindreid.cli.arguments import parse_arguments
from mindreid.device.ranks import launched_size
from mindreid.errors import RunError, UserError, printable
from mindreid.launch.lifeline import exit_with_launcher


def _set_up_output() -> None:
    # MindSpore warns about its own use of its own deprecated operators. GLOG_v=2 brings that back.
    os.environ.setdefault("GLOG_v", "3")
    warnings.filterwarnings("ignore", "Image size .* exceeds limit")  # we have a pixel limit of our own
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name may be in any encoding
    logger = logging.getLogger("mindreid")
    logger.handlers = [logging.StreamHandler(sys.stdout)]
    logger.propagate = False
    logger.setLevel(logging.INFO)


def _reporting_errors(work: Callable[[], int | None]) -> int:
    """The exit code of `work`. A user's mistake is printed without a traceback."""
    _set_up_output()
    try:
        return work() or 0
    except UserError as error:
        text = "\n".join(map(printable, str(error).split("\n")))
        print(text if error.exit_code > 128 else f"Error: {text}", file=sys.stderr)
        return error.exit_code
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        print(f"Error: {error}." + " Make room, and run the same command again." * is_full, file=sys.stderr)
        return RunError.exit_code if is_full else UserError.exit_code
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def main(words: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(sys.argv[1:] if words is None else words)
    # Each command imports only what it needs, and only once its arguments parse.
    module = f"mindreid.cli.{arguments.command}"
    exit_with_launcher()
    code = _reporting_errors(lambda: importlib.import_module(module).run(arguments))
    if code and launched_size() > 1:
        sys.stdout.flush()
        os._exit(code)  # MindSpore's own exit would wait for the other ranks, which wait for this one
    return code
