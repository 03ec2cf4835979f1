"""Reads the text files that users save."""

import math
from pathlib import Path

from charset_normalizer import from_path

from mindreid.errors import UserError


def read_text(path: Path, most_bytes: int) -> str:
    if path.stat().st_size > most_bytes:
        raise UserError(f"{path} is over the limit of {most_bytes // 2**20:,} MB.")
    match = from_path(path, cp_isolation=["utf_8", "utf_16", "gb18030"], threshold=math.inf).best()
    if match is None:
        raise UserError(f"{path} is not text in UTF-8, UTF-16 or GBK. Save it as UTF-8 text or 'CSV UTF-8'.")
    return str(match)
