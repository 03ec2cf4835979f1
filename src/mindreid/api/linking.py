"""`mindreid.link` writes a tracker's MOT files back with one number for each individual."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mindreid.api.arguments import Overrides, PathLike, as_output, as_path, is_path
from mindreid.api.model import ModelLike, open_model
from mindreid.api.ranks import on_rank_0
from mindreid.data.formats.tracker_files import read_tracker_files
from mindreid.data.samples import Sample
from mindreid.errors import UserError
from mindreid.files import write_text
from mindreid.outputs import claim_folder
from mindreid.reporting.review import ReviewPage, Section, Strip, Tile
from mindreid.reporting.tables import ResultTable
from mindreid.retrieval.linkage import sharing
from mindreid.retrieval.pooling import members_of, to_own_group
from mindreid.retrieval.tracks import link_tracks

TABLE = ResultTable("link", ("camera", "track", "identity", "similarity", "boxes"))
PAGE = ReviewPage("link")

_MOST_TRACKS_SHOWN = 12


@dataclass(frozen=True)
class LinkedTrack:
    camera: str
    track: int  # the tracker's number
    identity: int  # the same in every camera, from 1
    similarity: float | None  # to the individual's other tracks
    boxes: int


@dataclass(frozen=True)
class LinkedTracks:
    tracks: list[LinkedTrack] = field(repr=False)
    threshold: float | None

    def __str__(self) -> str:
        summary = (
            f"Tracks: {len(self.tracks):,}. Individuals: {len({each.identity for each in self.tracks}):,}."
        )
        if self.threshold is None:
            return f"{summary} The tracks are too few or too short to be linked."
        return f"{summary} Tracks were linked at a mean similarity above {self.threshold:.3f}."


def _paths(given: PathLike | Iterable[PathLike] | None) -> list[Path]:
    return [as_path(each) for each in ([given] if is_path(given) else given or ())]  # type: ignore[union-attr, arg-type]


def _claim_empty(folder: Path | None) -> None:
    """A MOT file cannot say who wrote it, so none is ever replaced."""
    if folder:
        claim_folder(folder)
        if folder.is_dir() and any(not each.name.startswith(".") for each in folder.iterdir()):
            raise UserError(f"--output_dir {folder} is not empty. Remove it, or name another.")


def _write_page(path: Path, found: LinkedTracks, samples: list[list[Sample]]) -> None:
    tracks = found.tracks
    groups = [rows for rows in members_of(np.array([each.identity for each in tracks], int)) if len(rows) > 1]
    strips = []
    for rows in sorted(groups, key=lambda rows: min(tracks[row].similarity or 0 for row in rows)):
        tiles = []
        for row in sorted(rows, key=lambda row: tracks[row].similarity or 0)[:_MOST_TRACKS_SHOWN]:
            track, middle = tracks[row], samples[row][len(samples[row]) // 2]
            tiles.append(
                Tile(middle.path, middle.box, f"track {track.track}", track.camera, f"{track.similarity:.3f}")
            )
        strips.append(Strip(f"Individual {tracks[rows[0]].identity} has {len(rows):,} tracks.", tiles))
    note = "The most doubtful come first. The number is a track's similarity to the individual's others."
    PAGE.write(path, "Linked tracks", [Section("Individuals of several tracks", strips, note)], [str(found)])


def link(
    model: ModelLike,
    tracks: PathLike | Iterable[PathLike],
    output_dir: PathLike | None = None,
    *,
    frames: PathLike | Iterable[PathLike] | None = None,
    html: PathLike | None = None,
    modality: str | None = None,
    overrides: Overrides = None,
    device_target: str | None = None,
    device_id: int | None = None,
) -> LinkedTracks:
    """This gives one identity to all tracks of an individual. Tracks that share a frame are never merged.

    `tracks` is a MOT file for each camera, and `frames` the folder of each one's images. `output_dir` gets
    the files with their new numbers, and `links.csv`.
    """
    folder, page = as_output(output_dir), as_output(html)
    _claim_empty(folder)
    PAGE.kind.claim(page)
    opened = open_model(model, overrides, device_target, device_id)
    files = read_tracker_files(_paths(tracks), _paths(frames))
    chosen = {(at, track): some for at, file in enumerate(files) for track, some in file.samples().items()}
    keys = sorted(chosen, key=lambda key: (key[0], files[key[0]].tracks[key[1]][0].frame, key[1]))
    if not (seen := [key for key in keys if chosen[key]]):
        raise UserError("No track has a box inside its frames. Check --tracks and --frames.")
    samples = [sample for key in seen for sample in chosen[key]]
    opened.require_modality(samples, modality, "--modality")
    vectors = opened.embed(samples, modality)

    def work() -> LinkedTracks:
        places = [
            (item, row.frame * len(files) + at)
            for item, (at, track) in enumerate(seen)
            for row in files[at].tracks[track]
        ]
        items, moments = np.array(places).T
        owners = np.repeat(np.arange(len(seen)), [len(chosen[key]) for key in seen])
        links = link_tracks(
            vectors, owners, np.array([at for at, _ in seen]), sharing(items, moments, len(seen))
        )
        groups = dict(zip(seen, links.groups.tolist(), strict=True))
        fits = dict(zip(seen, to_own_group(links.vectors, links.groups).tolist(), strict=True))
        numbers: dict[object, int] = {}
        linked = []
        for key in keys:
            file, fit = files[key[0]], fits.get(key, np.nan)
            identity = numbers.setdefault(groups.get(key, key), len(numbers) + 1)
            linked.append(
                LinkedTrack(
                    file.camera, key[1], identity, None if np.isnan(fit) else fit, len(file.tracks[key[1]])
                )
            )
        found = LinkedTracks(linked, links.threshold)
        if folder:
            _claim_empty(folder)
            TABLE.write(folder / "links.csv", map(vars, linked))
            for file in files:
                identities = {each.track: each.identity for each in linked if each.camera == file.camera}
                write_text(folder / f"{file.camera}.txt", file.renumbered(identities))
        if page:
            _write_page(page, found, [chosen[key] for key in keys])
        return found

    return on_rank_0(opened.embedder.ranks, work)
