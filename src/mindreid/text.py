"""Reads the text files that users save."""

import codecs
import re
from pathlib import Path

import chardet

from mindreid.errors import UserError

_TRUSTED = ("utf-8", "utf-8-sig", "utf-16", "gb18030")
# A few names are too little to tell these apart, so a file that looks like one of them is refused.
_SUGGESTED = ("cp1252", "cp1251", "cp1253", "cp932", "cp949", "big5")
_NOT_ASCII = re.compile(rb"[\x80-\xff][@-\xff]*")  # a table's digits and paths would outvote its names
_CHINESE = ("gb2312", "gbk", "gb18030")


def read_bytes(path: Path, most_bytes: int) -> bytes:
    if path.stat().st_size > most_bytes:
        raise UserError(f"{path} is over the limit of {most_bytes // 2**20:,} MB.")
    return path.read_bytes()


def read_text(path: Path, most_bytes: int, encoding: str | None = None, key: str | None = None) -> str:
    """`encoding` is the value of the recipe key `key`. It is for files that are not Unicode."""
    content = read_bytes(path, most_bytes)
    words = b"\n".join(dict.fromkeys(_NOT_ASCII.findall(content)))
    guess = chardet.detect(words, include_encodings=_TRUSTED + _SUGGESTED, max_bytes=2**16)["encoding"]
    found = codecs.lookup(guess or "cp1252").name
    # Short GBK words can be valid UTF-8 by chance, so there the user's word counts.
    is_named = encoding and (not found.startswith("utf") or (found == "utf-8" and encoding in _CHINESE))
    mend = "Save it as UTF-8 text or 'CSV UTF-8'"
    if not (is_named or found in _TRUSTED):
        other = f", or name its encoding, as in {key}={found}" if key else ""
        raise UserError(f"{path} is not in UTF-8, and its encoding may be {found}. {mend}{other}.")
    used = encoding if encoding and is_named else found
    try:
        text = content.decode(used)
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        other = f", or name its encoding with {key}" if key else ""
        raise UserError(f"{path}, line {line}, is not text in the encoding {used}. {mend}{other}.") from None
    if "\0" in text:
        raise UserError(f"{path} is not text, or its encoding is not marked. {mend}.")
    return text
