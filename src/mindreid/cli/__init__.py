"""The commands parse flags, call the API and print. This module turns errors into exit codes."""

import errno
import os
import signal
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence

from mindreid.cli.console import Console, flush_streams, show_error
from mindreid.cli.parsing import outputs_of, parse_arguments
from mindreid.device.ranks import launched_size
from mindreid.errors import RunError, UserError, printable
from mindreid.files import standard_stream
from mindreid.launch.lifeline import exit_with_launcher
from mindreid.outputs import require_distinct


def _run(arguments: Namespace) -> int:
    # MindSpore warns about its own use of its own deprecated operators. GLOG_v=2 brings that back.
    os.environ.setdefault("GLOG_v", "3")
    warnings.filterwarnings("ignore", "Image size .* exceeds limit")  # we have a pixel limit of our own
    outputs = outputs_of(arguments)
    is_taken = any(standard_stream(path) is sys.stdout for path in outputs)
    console = Console(sys.stderr if is_taken else sys.stdout)
    require_distinct(*outputs)
    code = arguments.run(arguments)
    if console.fault and not code:
        raise RunError(f"The work is done, but its messages could not be printed: {console.fault}.")
    return code or 0


def _exit_code_of(arguments: Namespace) -> int:
    """A user's mistake is printed without a traceback."""
    try:
        return _run(arguments)
    except UserError as error:
        text = "\n".join(map(printable, str(error).split("\n")))
        show_error(text if error.exit_code > 128 else f"Error: {text}")
        return error.exit_code
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        show_error(f"Error: {error}." + " Make room, and run the same command again." * is_full)
        return RunError.exit_code if is_full else UserError.exit_code
    except MemoryError as error:
        show_error(f"Error: There is not enough memory for this. {error}".strip())
        return RunError.exit_code
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def main(argv: Sequence[str] | None = None) -> int:
    try:
        arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
        exit_with_launcher()
        code = _exit_code_of(arguments)
    finally:
        flush_streams()
    if code and launched_size() > 1:
        os._exit(code)  # MindSpore's own exit would wait for the other ranks, which wait for this one
    return code
