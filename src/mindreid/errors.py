"""The errors that commands report in a few lines, without a traceback."""

from collections.abc import Sequence


class UserError(Exception):
    """Something that the user can mend. The message names the cause and the mend."""

    exit_code = 2


class RunError(UserError):
    """Work that started from good input and could not finish."""

    exit_code = 1


def some_of(items: Sequence[object], most: int = 3) -> str:
    """The first few items, for a message."""
    shown = ", ".join(str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def printable(text: object) -> str:
    """A name from the user's data must not steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))


class Stopped(UserError):
    """A signal ended the work in good order."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_code = 128 + signal_number
