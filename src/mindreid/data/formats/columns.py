"""This module finds the meaning of a manifest's columns from the names that people and tools use."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from mindreid.data.formats.boxes import BoxColumns, find_box
from mindreid.errors import UserError, some_of
from mindreid.names import folded

FIELDS = ("path", "identity", "camera", "sequence", "modality", "split")

_SUBJECTS = "identity individual person vehicle subject global cow cattle reid"
_TRACKS = "track trackid tracklet trackletid trackerid instanceid objectid"


def _with_ids(words: str) -> str:
    endings = ("", "id", "ids", "name", "no", "number", "index", "idx", "label")
    return " ".join(word + ending for word in words.split() for ending in endings)


# For each field, groups of names from the surest down. The first group that the header has is used.
_NAMES = {
    field: [set(group.split()) for group in groups]
    for field, groups in {
        "path": (
            "path",
            "paths filepath imagepath imgpath impath relativepath relpath fullpath 路径 图片路径 文件路径",
            "file filename fname imagefile imagefilename imagename imgname imgfile 文件 文件名",
            "image images img photo picture 图片 图像",
            "imageid",
        ),
        "identity": (
            "identity",
            "identities pid personid individualid animalid vehicleid identityid 身份 个体 个体编号",
            _with_ids(_SUBJECTS) + " animalname animalno animalnumber eartag",
            f"{_TRACKS} id label labels name class classid animal 标签 编号",
        ),
        "camera": ("camera", _with_ids("camera cam") + " cameras cid 相机 摄像头 摄像机"),
        "sequence": (
            "sequence",
            _with_ids("sequence seq") + " 序列",
            _with_ids("encounter sighting burst"),
            _with_ids("video clip"),
            _TRACKS,
        ),
        "modality": ("modality", "spectrum 模态"),
        "split": ("split", "splits subset set partition datasplit traintest 划分", "originalsplit"),
    }.items()
}
_KNOWN = {name for groups in _NAMES.values() for group in groups for name in group}
# Words that make a column look like a field that the header lacks.
_LOOKS = {
    "box": re.compile(
        r"bbox|bounding ?box|\b(box|boxes|roi|rect|rectangle|[xy] ?(min|max)|(min|max) ?[xy])\b"
    ),
    "camera": re.compile(r"^(?!.*\b(make|model|brand|type)\b).*\b(cam|camera)s?\b"),
    "split": re.compile(r"\bsplit|^(is |in |for )?(train|training|test|query|gallery)( set)?$"),
}
_EXAMPLES = {"box": "bbox, or x, y, w and h", "camera": "camera", "split": "split"}


def plain(name: str) -> str:
    """`Image Path`, `image_path` and `imagePath` are all `imagepath`."""
    return "".join(filter(str.isalnum, folded(name).lower()))


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def is_header(row: Sequence[str]) -> bool:
    names = {plain(cell) for cell in row if len(cell) < 100}
    return all(any(names & group for group in _NAMES[field]) for field in FIELDS[:2])


def names_a_label(name: str) -> bool:
    """Tells whether a column of this name could give any field but the path."""
    return plain(name) in _KNOWN and not any(plain(name) in group for group in _NAMES["path"])


@dataclass(frozen=True)
class Columns:
    places: dict[str, int]  # of the fields that the header has
    box: BoxColumns | None
    unused: list[str]
    are_tracks: bool  # the identities are a tracker's numbers, which start again in each video


def _place(field: str, header: Sequence[str], names: list[str], source: str) -> int | None:
    for group in _NAMES[field]:
        found = [place for place, name in enumerate(names) if name in group]
        if len({names[place] for place in found}) > 1:
            choices = some_of([f"'{header[place]}'" for place in found], 8)
            raise UserError(
                f"In {source}, any of {choices} could be the {field}. Keep one, and start the names of the "
                "others with 'note'."
            )
        if len(found) > 1:
            raise UserError(f"{source} has the column '{names[found[0]]}' twice.")
        if found:
            return found[0]
    return None


def find_columns(header: Sequence[str], source: str) -> Columns:
    """A column that looks as if it changes the meaning is used or refused, never dropped."""
    header = [cell.strip()[:100] for cell in header]
    names, places = [plain(cell) for cell in header], {}
    are_tracks = False
    for field in FIELDS:
        if (place := _place(field, header, names, source)) is not None:
            are_tracks |= field == "identity" and names[place] in _TRACKS.split()
            places[field], names[place] = place, ""
    if are_tracks and "camera" in places and "sequence" not in places:
        raise UserError(
            f"{source} has tracks and cameras, but no identities. If a track's number means one individual "
            f"in every camera, name the column '{header[places['identity']]}' 'identity'. If not, name the "
            f"column '{header[places['camera']]}' 'video'."
        )
    box = find_box(names, source)
    unused = [header[place] for place, name in enumerate(names) if name and not (box and place in box.places)]
    for field, looks in _LOOKS.items():
        is_lacking = not box if field == "box" else field not in places
        for name in unused if is_lacking else ():
            if looks.search(_words(name)) and not name.lower().startswith("note"):
                raise UserError(
                    f"In {source}, the column '{name}' looks like a {field}, but cannot be read as one. Give "
                    f"the {field} as {_EXAMPLES[field]}. If it is something else, name it 'note {name}'."
                )
    return Columns(places, box, unused, are_tracks)
