"""A tracker's output in the MOT format, with its video's frames. It is written back with new numbers."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mindreid.data.faults import refuse_faults
from mindreid.data.formats.boxes import to_box
from mindreid.data.formats.tracks import MotRow, mot_rows, numbered_frames
from mindreid.data.image_info import examine_files
from mindreid.data.samples import Sample
from mindreid.errors import UserError
from mindreid.text import read_text

BOXES_A_TRACK = 12  # frames that follow each other add little

_MOST_BYTES = 2**29
_TRACK_CELL = re.compile(r"^([\s,]*[^\s,]+[\s,]+)[^\s,]+")


def _covered(boxes: np.ndarray) -> np.ndarray:
    """For each of one frame's boxes, the largest share of it that another one overlaps."""
    starts, ends = boxes[:, :2], boxes[:, :2] + boxes[:, 2:]
    shared = (np.minimum(ends[:, None], ends) - np.maximum(starts[:, None], starts)).clip(0).prod(2)
    np.fill_diagonal(shared, 0)
    return shared.max(1) / boxes[:, 2:].prod(1).clip(1)


@dataclass(frozen=True)
class TrackerFile:
    camera: str  # and the name of the file that is written
    lines: list[str]
    tracks: dict[int, list[MotRow]]  # each in the order of its frames
    folder: Path
    frames: dict[int, str]

    def samples(self) -> dict[int, list[Sample]]:
        """A few boxes from all along each track, where least is in the way. Some tracks may have none."""
        by_frame = defaultdict(list)
        for row in (row for rows in self.tracks.values() for row in rows if row.frame in self.frames):
            with suppress(ValueError):  # a tracker's guess may have no area
                by_frame[row.frame].append((row.track, to_box(row.box)))
        first = [self.frames[frame] for frame in list(by_frame)[:1]]
        infos, faults = examine_files(self.folder, first)
        refuse_faults(faults)
        size = [(info.width, info.height) for info in infos.values()]
        candidates = defaultdict(list)
        for frame, found in sorted(by_frame.items()):
            boxes = np.array([box for _, box in found], float)
            seen = (np.minimum(boxes[:, :2] + boxes[:, 2:], size) - boxes[:, :2].clip(0)).clip(0).prod(1)
            hidden = 1 - seen / boxes[:, 2:].prod(1) + _covered(boxes)
            for at in np.flatnonzero(seen):
                track, box = found[at]
                sample = Sample(str(self.folder / self.frames[frame]), "", self.camera, str(track), "", box)
                candidates[track].append((hidden[at], sample))
        chosen: dict[int, list[Sample]] = {track: [] for track in self.tracks}
        for track, pairs in candidates.items():
            limit = np.median([hidden for hidden, _ in pairs]) + 0.1
            clear = [sample for hidden, sample in pairs if hidden <= limit]
            places = np.linspace(0, len(clear) - 1, min(len(clear), BOXES_A_TRACK)).round().astype(int)
            chosen[track] = [clear[at] for at in places]
        return chosen

    def renumbered(self, identities: Mapping[int, int]) -> str:
        """The file's text, with nothing changed but each track's number."""
        lines = list(self.lines)
        for track, rows in self.tracks.items():
            for row in rows:
                lines[row.line - 1] = _TRACK_CELL.sub(rf"\g<1>{identities[track]}", lines[row.line - 1])
        return "".join(lines)


def _frames_folder(path: Path, given: Path | None) -> Path:
    """A sequence's folder stands for its img1, and a folder of sequences for the one named as the file."""
    if given and not given.is_dir():
        raise UserError(f"--frames {given} is not a folder. Save a video's frames as numbered images first.")
    if given:
        places = [given / path.stem / "img1", given / path.stem, given / "img1", given]
    else:
        places = [
            path.with_suffix("") / "img1",
            path.with_suffix(""),
            *(up / "img1" for up in path.parents[:2]),
        ]
    for place in filter(Path.is_dir, places):
        return place
    raise UserError(f"There is no img1 folder beside {path}. Give the folder of its frames as --frames.")


def _cameras(paths: Sequence[Path]) -> list[str]:
    """The files' names, or the nearest folders' names that tell them apart."""
    for depth in range(min(len(path.parts) for path in paths) - 1):
        names = [path.with_suffix("").parts[-1 - depth] for path in paths]
        if len({name.casefold() for name in names}) == len(paths):
            return names
    raise UserError("Two of --tracks have the same name. Give each file once, under a name of its own.")


def _read(path: Path, camera: str, folder: Path) -> TrackerFile:
    frames = numbered_frames(folder)
    if len({Path(name).parent for name in frames.values()}) != 1:
        raise UserError(f"{folder} must hold the frames of one video, as numbered images like 000001.jpg.")
    faults: list[str] = []
    lines, tracks = read_text(path, _MOST_BYTES).splitlines(keepends=True), defaultdict(list)
    rows = mot_rows(path, lines, frames, faults)
    refuse_faults(faults)
    for row in sorted(rows, key=lambda row: row.frame):
        tracks[row.track].append(row)
    if rows and max(tracks) < 0:
        raise UserError(f"{path} has detections, but no track numbers. Give a tracker's output.")
    return TrackerFile(camera, lines, {key: rows for key, rows in tracks.items() if key >= 0}, folder, frames)


def read_tracker_files(paths: Sequence[Path], frames: Sequence[Path] = ()) -> list[TrackerFile]:
    """`frames` has a folder for each file, or one folder that holds them under the files' names."""
    paths = [path.absolute() for path in paths]
    for path in paths:
        if not path.is_file():
            raise UserError(f"There is no file at {path}. --tracks takes a MOT text file for each camera.")
    if not paths or len(frames) not in (0, 1, len(paths)):
        raise UserError(f"There are {len(paths)} files in --tracks, but {len(frames)} folders in --frames.")
    given = [each.absolute() for each in frames] * (len(paths) if len(frames) == 1 else 1)
    folders = [_frames_folder(path, given[at] if given else None) for at, path in enumerate(paths)]
    if len({folder.resolve() for folder in folders}) < len(folders):
        raise UserError(
            "Two of --tracks would use the same frames. Give --frames a folder for each, in order."
        )
    return list(map(_read, paths, _cameras(paths), folders))
