"""This module holds the version of each stored format, and the migrations from earlier versions.

To change a format, raise its version here and add a migration. The migrations work on plain dictionaries,
and never change a stored file.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mindreid.errors import UserError

VERSION_KEY = "format_version"
FIRST_VERSION = 1  # mindreid 0.1 and 0.2 wrote it, and a file that states no version has it


class Format(NamedTuple):
    name: str
    version: int  # the one that is written

    @property
    def stamp(self) -> dict[str, Any]:
        return {VERSION_KEY: self.version}

    def refuse_newer(self, path: Path, header: Mapping[str, Any]) -> None:
        """Raises TypeError if the header's version is not a number."""
        if (version := header.get(VERSION_KEY, FIRST_VERSION)) > self.version:
            raise UserError(
                f"{path} was written by a newer mindreid. It has version {version} of the {self.name} "
                f"format, and this mindreid reads up to version {self.version}. Upgrade mindreid."
            )


CHECKPOINT_FORMAT = Format("checkpoint", 2)  # 2 added perceptual hashes and data.deep_images
EXPORT_FORMAT = Format("export", 2)  # 2 added the same, and the list of withheld keys
RUN_FORMAT = Format("run folder", 2)  # 2 added RUN_FILE, and reads labels by stricter rules
FEATURES_FORMAT = Format("features", 1)
SCORES_FORMAT = Format("scores", 1)
GALLERY_FORMAT = Format("gallery", 1)

RUN_FILE = "mindreid-run.json"

# A stored recipe has every key of its day. A later key takes its default, unless that behaves differently
# from the code before the key. Such a key is listed here, with the value that behaves the same.
LEGACY_RECIPE_VALUES: Mapping[str, Any] = {"data.deep_images": "full_range"}

_STARTED_IN = "started_in_version"


def migrate_recipe(values: Mapping[str, Any]) -> dict[str, Any]:
    return {**LEGACY_RECIPE_VALUES, **values}


def run_file_text(started_in: int) -> str:
    """A resumed run keeps the rules of the version that it started in."""
    return json.dumps(RUN_FORMAT.stamp | {_STARTED_IN: started_in}, indent=1) + "\n"


def run_started_in(run: Path) -> int | None:
    """Returns the version that a run started in, or None if it does not say. A newer run is refused."""
    path = run / RUN_FILE
    if not path.is_file():
        return None
    try:
        header = dict(json.loads(path.read_bytes()))
        RUN_FORMAT.refuse_newer(run, header)
        return int(header[_STARTED_IN])
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{path} is damaged. Put back the file that the run wrote.") from None
