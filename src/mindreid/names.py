"""One spelling for each name of an individual, a camera or a sequence."""

import re
import unicodedata
from collections.abc import Collection
from decimal import Decimal

_INVISIBLE = dict.fromkeys([0xAD, *range(0x200B, 0x2010), *range(0x202A, 0x202F), 0x2060, 0xFEFF])
_HYPHENS = dict.fromkeys([*range(0x2010, 0x2014), 0x2212], "-")
_LOOKALIKES = _INVISIBLE | _HYPHENS | {0x2019: "'"}
_WHOLE = re.compile(r"(-?\d+)[.,](?:0{1,2}|0{4,})")  # 1.000 may be a thousand
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:[ ,]\d{3})+")
_EXPONENT = re.compile(r"-?\d(?:[.,](\d{1,40}))?[eE]\+(\d\d)")
_UNKNOWN_WORDS = {
    *("unknown", "unk", "unidentified", "unlabelled", "unlabeled", "unassigned", "unnamed", "undetermined"),
    *("notidentified", "notknown", "noid", "unknownid", "unknownindividual", "newindividual", "newwhale"),
    *("none", "null", "missing", "tbd", "未知", "不明", "未标注", "无"),
}
# By exact case, since Nan and Na are also names.
_UNKNOWN_MARKS = {"-1", "nan", "NaN", "NAN", "NA", "na", "<NA>", "N/A", "n/a", "N/a", "N.A.", "n.a.", "\\N"}
_UNKNOWN_MARKS |= {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"}
_FILLERS = dict.fromkeys(map(ord, " -_?.()[]<>\N{EM DASH}"))


def folded(text: str) -> str:
    """The text in one Unicode form, with plain single spaces and no invisible characters."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate(_INVISIBLE)).translate(_LOOKALIKES)
    return " ".join(text.split())


def is_rounded(name: str) -> bool:
    """Whether it is a long number whose last digits a spreadsheet dropped, such as 9.82E+14."""
    match = _EXPONENT.fullmatch(name)
    return match is not None and len(match[1] or "") < int(match[2])


def _whole(part: str) -> str:
    if _THOUSANDS.fullmatch(part):
        return part.replace(",", "").replace(" ", "")
    if _EXPONENT.fullmatch(part) and not is_rounded(part):  # as numpy.savetxt writes
        number = Decimal(part.replace(",", "."))
        return str(int(number)) if number == int(number) else part
    return match[1] if (match := _WHOLE.fullmatch(part)) else part


def canonical(name: str) -> str:
    """7.0 becomes 7, but 007 stays. A name that joins several folders is spelt part by part."""
    name = folded(name)
    if "/" in name:
        return "/".join(_whole(part.strip()) for part in name.split("/"))
    return name if name.isalnum() else _whole(name)


def is_unknown(name: str, words: Collection[str] | None = None) -> bool:
    """Whether a canonical name says that nobody knows. `words` replace the usual ones."""
    if words is not None:
        return not name or name in words
    if name in _UNKNOWN_MARKS:
        return True
    if name[-1:].isdigit():  # most names, and quick to see
        return name.endswith("/-1")
    letters = name.rpartition("/")[2].translate(_FILLERS).lower()
    return not letters or letters in _UNKNOWN_WORDS


def usual_spellings(name: str) -> set[str]:
    """Other ways in which a canonical name is often saved."""
    spaced = (name.replace(" ", space) for space in ("  ", "\N{NO-BREAK SPACE}", "\N{IDEOGRAPHIC SPACE}"))
    others = {f"{name}.0", f"{name} ", f" {name}", unicodedata.normalize("NFD", name), *spaced}
    return {other for other in others if canonical(other) == name}
