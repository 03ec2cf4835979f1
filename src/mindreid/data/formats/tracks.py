"""This module reads video datasets: MOT's sequences and MARS's tracklets."""

import logging
import re
from pathlib import Path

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


def _frames(root: Path, sequence: Path) -> dict[int, str]:
    """Returns the frames' paths by their numbers in gt.txt, which count from 1."""
    if not (sequence / "img1").is_dir():
        raise UserError(f"{sequence} has gt/gt.txt, but no img1 folder with the frames.")
    paths = images_below(root, (sequence / "img1").relative_to(root).as_posix())
    frames = {int(match[1]): path for path in paths if (match := _FRAME_NUMBER.search(path))}
    return {number + 1: path for number, path in frames.items()} if 0 in frames else frames


def _tracks(root: Path, sequence: Path, video: str, faults: list[str]) -> list[Sample]:
    frames, path, samples, ignored = _frames(root, sequence), sequence / "gt" / "gt.txt", [], 0
    lines = [line.replace(",", " ").split() for line in read_list(path).splitlines()]
    first = 0 if any(words[:1] == ["0"] for words in lines) and 1 in frames else 1  # as some trackers count
    for number, words in enumerate(lines, 1):
        try:
            if not words:
                continue
            if len(words) < 6:
                raise ValueError("it is not frame, track, x, y, w, h")
            frame, track, x, y, width, height, counts = [*map(float, words[:7]), 1][:7]
            if not counts:
                ignored += 1
            elif frame + 1 - first not in frames:
                raise ValueError(f"img1 has no frame {words[0]}")
            else:
                identity = f"{video}/{int(track)}" if track >= 0 else ""
                box = to_box((x - 1, y - 1, width, height))
                samples.append(Sample(frames[int(frame) + 1 - first], identity, box=box))
        except (OverflowError, ValueError) as error:
            faults.append(f"{path}, line {number}: {error}.")
    if ignored:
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
