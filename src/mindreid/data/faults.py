"""This module reports the faults in a dataset: a few of each kind, and a count of the rest."""

import re
from collections import defaultdict

from mindreid.errors import UserError

SKIP_MEND = "To go on without unreadable images, add data.skip_unreadable=true."

_SHOWN_OF_A_KIND, _KINDS_SHOWN = 5, 20
_PARTICULARS = re.compile(r"(?<!\w)'[^']*'|\[[^]]*\]|\([^)]*\)|(?<!\S)(?=\S*(?:[\d/]|\.\w))\S+")


class Unreadable(str):
    """This marks the fault of a file that is missing or does not decode."""


def _kind(fault: str) -> tuple[str, ...]:
    """Returns the last words, without names and numbers. Paths come earlier, and may hold spaces."""
    return tuple(re.findall(r"\w+", _PARTICULARS.sub("", fault[-400:]))[-3:])


def refuse_faults(faults: list[str]) -> None:
    if not faults:
        return
    kinds = defaultdict(list)
    for fault in faults:
        kinds[_kind(fault)].append(fault)
    lines, groups = [f"Faults in the data: {len(faults):,}."], list(kinds.values())
    for alike in groups[:_KINDS_SHOWN]:
        lines += alike[:_SHOWN_OF_A_KIND]
        if len(alike) > _SHOWN_OF_A_KIND:
            lines.append(f"... and {len(alike) - _SHOWN_OF_A_KIND:,} more of this kind.")
    if others := sum(map(len, groups[_KINDS_SHOWN:])):
        lines.append(f"... and {others:,} of other kinds.")
    if others or max(map(len, groups)) > _SHOWN_OF_A_KIND:
        lines.append("`mindreid data --json FILE` lists them all.")
    if any(isinstance(fault, Unreadable) for fault in faults):
        lines.append(SKIP_MEND)
    raise UserError("\n  ".join(lines))
