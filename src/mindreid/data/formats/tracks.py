"""This module reads video datasets: MOT's sequences and MARS's tracklets."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mindreid.config.data import DataConfig
from mindreid.data.formats.boxes import to_box
from mindreid.data.formats.lists import read_list
from mindreid.data.formats.tree import images_below, subfolders
from mindreid.data.samples import Dataset, Sample
from mindreid.errors import UserError
from mindreid.names import canonical

log = logging.getLogger(__name__)

_DETECTOR = re.compile(r"-(DPM|FRCNN|SDP)$")  # MOT17 ships each video once for each
_FRAME_NUMBER = re.compile(r"(\d{1,18})\.\w+$")
_MOT_CAVEAT = "A track is matched within its own video, which is far easier than across cameras."
_MARS_TRACKLETS = (8298, 12180, 1980)


def _has_tracks(folder: Path) -> bool:
    return (folder / "gt" / "gt.txt").is_file()


def mot_sequences(folder: Path) -> list[Path]:
    """Finds the folders with a gt/gt.txt: this one, or those in it or in its train/ and val/."""
    if _has_tracks(folder):
        return [folder]
    present = subfolders(folder)
    parents = [folder, *(folder / present[name] for name in ("train", "val", "test") if name in present)]
    return [path for top in parents for name in subfolders(top).values() if _has_tracks(path := top / name)]


def numbered_frames(root: Path, folder: str = "") -> dict[int, str]:
    """The paths of a video's frames, by numbers that count from 1."""
    paths = images_below(root, folder)
    frames = {int(match[1]): path for path in paths if (match := _FRAME_NUMBER.search(path))}
    return {number + 1: path for number, path in frames.items()} if 0 in frames else frames


class MotRow(NamedTuple):
    line: int  # from 1
    frame: int  # as `numbered_frames` counts
    track: int  # negative for a box in no track
    box: tuple[float, float, float, float]  # x and y count from 0
    counts: bool  # ground truth marks the boxes to ignore


def mot_rows(path: Path, lines: Sequence[str], frames: Mapping[int, str], faults: list[str]) -> list[MotRow]:
    """The boxes on the lines of a MOT file. A line that cannot be read adds to `faults`."""
    table = [line.replace(",", " ").split() for line in lines]
    shift = int(any(words[:1] == ["0"] for words in table) and 1 in frames)  # some trackers count from 0
    rows = []
    for number, words in enumerate(table, 1):
        try:
            if not words or words[0].lower().startswith(("#", "frame")):
                continue
            if len(words) < 6:
                raise ValueError("it is not frame, track, x, y, w, h")
            frame, track, x, y, width, height, counts = [*map(float, words[:7]), 1][:7]
            if counts and frame + shift not in frames:
                raise ValueError(f"the video has no frame {words[0]}")
            rows.append(
                MotRow(number, int(frame) + shift, int(track), (x - 1, y - 1, width, height), bool(counts))
            )
        except (OverflowError, ValueError) as error:
            faults.append(f"{path}, line {number}: {error}.")
    return rows


def _tracks(root: Path, sequence: Path, video: str, faults: list[str]) -> list[Sample]:
    if not (sequence / "img1").is_dir():
        raise UserError(f"{sequence} has gt/gt.txt, but no img1 folder with the frames.")
    frames = numbered_frames(root, (sequence / "img1").relative_to(root).as_posix())
    path, samples = sequence / "gt" / "gt.txt", []
    rows = mot_rows(path, read_list(path).splitlines(), frames, faults)
    for row in (row for row in rows if row.counts):
        try:
            identity = f"{video}/{row.track}" if row.track >= 0 else ""
            samples.append(Sample(frames[row.frame], identity, box=to_box(row.box)))
        except ValueError as error:
            faults.append(f"{path}, line {row.line}: {error}.")
    if ignored := sum(not row.counts for row in rows):
        log.info("Boxes of %s that are marked to be ignored: %d.", video, ignored)
    return samples


def read_mot(root: Path, sequences: list[Path]) -> Dataset:
    """Each track is an identity. Where val/ or test/ has tracks too, that is the split."""
    videos: dict[tuple[str, str], Path] = {}
    for sequence in sequences:
        top = sequence.parent.name.lower() if root not in (sequence, sequence.parent) else "train"
        videos.setdefault((top, canonical(_DETECTOR.sub("", sequence.resolve().name))), sequence)
    splits: dict[str, list[Sample]] = {"train": [], "val": [], "test": [], "": []}
    faults: list[str] = []
    for (top, video), sequence in videos.items():
        for sample in _tracks(root, sequence, video, faults):
            splits[top if sample.identity else ""].append(sample)
    if not (faults or splits["train"] or splits["val"] or splits["test"]):
        faults.append(f"There are no tracks in {sequences[0] / 'gt' / 'gt.txt'}.")
    return Dataset(
        root,
        splits["train"],
        splits["test"],
        validation=splits["val"],
        unlabelled=splits[""],
        caveats=(_MOT_CAVEAT,),
        faults=tuple(faults),
    )


def _matrix(path: Path) -> np.ndarray:
    from scipy.io import loadmat

    try:
        (values,) = (value for name, value in loadmat(path).items() if not name.startswith("__"))
        return np.asarray(values, np.int64)
    except Exception as error:  # SciPy raises whatever a damaged file leads to
        raise UserError(f"{path} cannot be read: {error}. MARS's evaluation code has it in info/.") from None


def _tracklets(root: Path, side: str) -> list[list[Sample]]:
    """Identity -1 is junk, and gives an empty tracklet."""
    path = root / "info" / f"tracks_{side}_info.mat"
    table, names = _matrix(path), read_list(root / "info" / f"{side}_name.txt").split()
    if table.shape[1:] != (4,) or not np.array_equal([*table[:, 0], len(names) + 1], [1, *table[:, 1] + 1]):
        raise UserError(f"{path} does not fit the {len(names):,} names in {side}_name.txt.")
    tracklets = []
    for number, (first, last, identity, camera) in enumerate(table.tolist(), 1):
        labels = f"{identity:04d}", str(camera), f"{side}-{number}"
        frames = names[first - 1 : last] if identity != -1 else []
        tracklets.append([Sample(f"bbox_{side}/{name[:4]}/{name}", *labels) for name in frames])
    return tracklets


def read_mars(root: Path, data: DataConfig) -> Dataset:
    """As in its official protocol, the gallery includes the queries."""
    train, test = _tracklets(root, "train"), _tracklets(root, "test")
    chosen = _matrix(root / "info" / "query_IDX.mat").ravel().tolist()
    if len(set(chosen)) < len(chosen) or not all(1 <= number <= len(test) for number in chosen):
        raise UserError(f"{root}/info/query_IDX.mat does not fit the {len(test):,} test tracklets.")
    parts = (train, [test[number - 1] for number in chosen], test)
    trained, query, gallery = ([sample for tracklet in part for sample in tracklet] for part in parts)
    is_whole = (len(train), len(test), len(chosen)) == _MARS_TRACKLETS
    return Dataset(root, trained, query, gallery, distractor="0000", published=is_whole, by_tracklet=True)
