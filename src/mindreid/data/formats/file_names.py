"""This module reads labels from file names, by the user's pattern or by the usual conventions."""

import logging
import posixpath
import re
from collections.abc import Sequence

from mindreid.config.data import PATTERN_FIELD
from mindreid.data.formats.labels import MODALITY_WORDS, Splits

log = logging.getLogger(__name__)

Fields = dict[str, str]

_BENCHMARK_NAMES = [
    re.compile(r"(?P<identity>-?\d+)_c(?P<camera>\d+)", re.IGNORECASE),  # Market-1501, VeRi-776, CUHK03-NP
    re.compile(r"(?P<identity>[\d-]{4})(?P<sequence>C(?P<camera>\d)T\d{4})F\d"),  # MARS
    re.compile(r"(?P<identity>\d{4})_\d{3}_(?P<camera>\d\d)_\d{4}(?:morning|noon|afternoon)"),  # MSMT17
]
_NAMES_PROBED = 2000  # before a million are searched
_CAMERA = re.compile(r"(?:(?:^|[_ -])cam(?:era)?[_ -]?|[_ -]c)(\d+)(?:s\d+)?(?=[_ .-])", re.IGNORECASE)


def _fit(pieces: list[str], text: str) -> list[tuple[str, str]] | None:
    """Each field ends where the text after it first occurs, and the last one takes the rest."""
    lower, first, last = "".join(letter.lower()[0] for letter in text), pieces[0].lower(), pieces[-1].lower()
    if not (lower.startswith(first) and lower.endswith(last)):
        return None
    found, start, end = [], len(first), len(text) - len(last)
    for at in range(1, len(pieces), 2):
        field, after = pieces[at].strip("{}").lower(), pieces[at + 1].lower()
        least = start + (field != "*")
        stop = end if at == len(pieces) - 2 else lower.find(after, least, end)
        if stop < least:
            return None
        found.append((field, text[start:stop]))
        start = stop + len(after)
    return found


def by_pattern(pattern: str, path: str) -> list[tuple[str, str]] | None:
    """Returns the fields at the end of `path`, in order. The pattern may leave out the extension."""
    pieces, text = PATTERN_FIELD.split(pattern), "/".join(path.split("/")[-1 - pattern.count("/") :])
    found = _fit(pieces, posixpath.splitext(text)[0]) or _fit(pieces, text)
    return found and [(field, value) for field, value in found if field not in ("*", "ignore")]


def _number(digits: str) -> str:
    return digits.lstrip("0") or "0"


def benchmark_fields(path: str) -> Fields:
    """Returns the labels of a file that is named as in a benchmark, and else nothing."""
    name = path.rpartition("/")[2]
    for form in _BENCHMARK_NAMES:
        if match := form.match(name):
            identity = "-1" if "-" in match["identity"] else _number(match["identity"]).zfill(4)
            return match.groupdict() | {"identity": identity, "camera": _number(match["camera"])}
    return {}


def _usual_fields(paths: Sequence[str], identities: Sequence[str]) -> tuple[list[Fields], bool]:
    """Returns each name's labels, if most have some, and whether they are named as in a benchmark."""
    fields = [benchmark_fields(path) for path in paths]
    if 2 * sum(map(bool, fields)) > len(paths):
        return fields, True
    matches = (_CAMERA.search(path.rpartition("/")[2]) for path in paths)
    fields = [own or ({"camera": _number(m[1])} if m else {}) for own, m in zip(fields, matches, strict=True)]
    seen = {(identity, own["camera"]) for identity, own in zip(identities, fields, strict=True) if own}
    # Where no individual has two of them, c12 is more likely the individual's own name.
    are_cameras = len(seen) > len({identity for identity, _ in seen})
    return (fields if are_cameras else [{} for _ in paths]), False


def add_usual_names(splits: Splits) -> bool:
    """Takes cameras from the files' names, in place. It returns whether those are named as in a benchmark."""
    samples = [sample for group in splits.values() for sample in group]
    probed = (each.path for each in samples[:: len(samples) // _NAMES_PROBED + 1])
    if not any(benchmark_fields(path) or _CAMERA.search(path.rpartition("/")[2]) for path in probed):
        return False
    fields, are_numbered = _usual_fields([each.path for each in samples], [each.identity for each in samples])
    named = {
        sample.path: own for sample, own in zip(samples, fields, strict=True) if own and not sample.camera
    }
    for group in splits.values():
        group[:] = [
            each._replace(camera=own["camera"], sequence=each.sequence or own.get("sequence", ""))
            if (own := named.get(each.path))
            else each
            for each in group
        ]
    if named:
        path = next(iter(named))
        log.info(
            "Cameras are read from %d of %d file names: %s has camera %s. data.pattern='*' turns this off.",
            *(len(named), len(samples), path, named[path]["camera"]),
        )
    return are_numbered


def add_pattern(splits: Splits, pattern: str, wanted: set[str]) -> list[str]:
    """Fills the `wanted` fields that the pattern has, in place. It returns the faults."""
    faults: list[str] = []
    wanted = {field for field in wanted if f"{{{field}}}" in pattern.lower()}
    for samples in splits.values() if wanted else ():
        for row, sample in enumerate(samples):
            found = by_pattern(pattern, sample.path) or []
            labels = {field: "/".join(name for kind, name in found if kind == field) for field in wanted}
            modality = MODALITY_WORDS.get(labels.get("modality", sample.modality).lower())
            if found and modality is not None:
                camera, sequence = (
                    labels.get("camera", sample.camera),
                    labels.get("sequence", sample.sequence),
                )
                samples[row] = sample._replace(camera=camera, sequence=sequence, modality=modality)
            else:
                faults.append(f"{sample.path} does not fit data.pattern={pattern}.")
    return faults
