"""`mindreid.cluster` groups unlabelled images into individuals."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mindreid.api.arguments import Overrides, PathLike, as_output
from mindreid.api.gallery_queries import Queries
from mindreid.api.images import ImagesLike
from mindreid.api.model import ModelLike, open_model
from mindreid.api.ranks import on_rank_0
from mindreid.data.formats.file_names import benchmark_fields
from mindreid.data.images import Box
from mindreid.data.samples import Sample
from mindreid.device.ranks import ALONE
from mindreid.errors import UserError
from mindreid.outputs import require_distinct
from mindreid.reporting.review import MOST_STRIPS, ReviewPage, Section, Strip, Tile
from mindreid.reporting.tables import ResultTable
from mindreid.retrieval.cluster_scores import ClusterScores, score_groups
from mindreid.retrieval.clustering import cluster_vectors
from mindreid.retrieval.linkage import sharing
from mindreid.retrieval.pooling import members_of, to_own_group, unit_rows

TABLE = ResultTable("cluster", ("path", "identity", "similarity"))
PAGE = ReviewPage("cluster")

_TYPICAL, _DOUBTFUL = 3, 7  # pictures of a group on the page
_IN_A_STRIP = 10


@dataclass(frozen=True)
class GroupedImage:
    path: str
    identity: str  # its group's name, and empty if it joins none
    similarity: float | None  # to the rest of its group
    camera: str = ""
    sequence: str = ""
    modality: str = ""
    box: Box | None = None


@dataclass(frozen=True)
class Clusters:
    """It has a `GroupedImage` for each image, in the order given, and can be indexed and looped over."""

    images: list[GroupedImage] = field(repr=False)
    groups: np.ndarray = field(repr=False)  # for each image, from 0 for the largest group, or -1
    scores: ClusterScores | None  # if the images have labels
    labels_from: str = ""

    def __len__(self) -> int:
        return len(self.images)

    def __iter__(self) -> Iterator[GroupedImage]:
        return iter(self.images)

    def __getitem__(self, index: int) -> GroupedImage:
        return self.images[index]

    def __str__(self) -> str:
        sizes = np.bincount(self.groups[self.groups >= 0])
        summary = f"Images: {len(self):,}. Groups: {len(sizes):,}"
        summary += f", of {sizes.min():,} to {sizes.max():,} images." if len(sizes) else "."
        lines = [f"{summary} In no group: {len(self) - sizes.sum():,}."]
        return "\n".join(
            lines + [f"The truth is taken from {self.labels_from}. {self.scores}"] * bool(self.scores)
        )


def _labels(samples: Sequence[Sample], by_sequence: bool) -> tuple[list[str], str]:
    """This returns true identities to score against, and where they are from. Grouping never sees them."""
    if any(sample.identity for sample in samples):
        return [sample.identity for sample in samples], "the labels"
    named = [benchmark_fields(sample.path).get("identity") for sample in samples]
    if all(named):
        return [name if name and name not in ("-1", "0000") else "" for name in named], "the files' names"
    folders = [os.path.dirname(sample.path) for sample in samples]  # noqa: PTH120
    are_labels = len(set(folders)) > 1 and not by_sequence and not any(sample.box for sample in samples)
    return (
        (folders, "the folders, as if each were one individual") if are_labels else ([""] * len(samples), "")
    )


def _with_cameras(samples: list[Sample]) -> list[Sample]:
    named = [benchmark_fields(sample.path).get("camera", "") for sample in samples]
    if any(sample.camera for sample in samples) or not all(named):
        return samples
    return [sample._replace(camera=camera) for sample, camera in zip(samples, named, strict=True)]


def _grouped(
    samples: list[Sample], items: np.ndarray, vectors: np.ndarray
) -> tuple[list[GroupedImage], np.ndarray]:
    cameras = np.array([samples[row].camera for row in np.unique(items, return_index=True)[1]])
    boxes = [row for row, sample in enumerate(samples) if sample.box]
    apart = sharing(items[boxes], np.array([samples[row].path for row in boxes]), len(vectors))
    groups = cluster_vectors(vectors, cameras, apart)
    similarities, groups = to_own_group(vectors, groups)[items], groups[items]
    sizes = np.bincount(groups)
    groups = np.where(sizes[groups] > 1, np.argsort(np.argsort(-sizes, kind="stable"))[groups], -1)
    # The names of two groupings differ, or a gallery that took both would merge strangers.
    paths = "\0".join(sample.path for sample in samples).encode(errors="surrogateescape")
    mark = hashlib.sha256(paths + groups.tobytes()).hexdigest()[:6]
    images = [
        GroupedImage(
            sample.path,
            f"g{group + 1:04d}-{mark}" * (group >= 0),
            None if np.isnan(own) else own,
            *sample[2:],
        )
        for sample, group, own in zip(samples, groups.tolist(), similarities.tolist(), strict=True)
    ]
    return images, groups


def _strip(images: list[GroupedImage]) -> Strip:
    images = sorted(images, key=lambda image: -(image.similarity or 1))
    tiles = [
        Tile(image.path, image.box, heading, Path(image.path).name, f"{image.similarity or 1:.3f}")
        for heading, some in (("typical", images[:_TYPICAL]), ("least alike", images[_TYPICAL:][-_DOUBTFUL:]))
        for image in some
    ]
    return Strip(f"{images[0].identity} has {len(images):,} images.", tiles)


def _write_page(path: Path, found: Clusters) -> None:
    alone, *groups = ([found[row] for row in rows] for rows in members_of(found.groups + 1))
    groups.sort(key=lambda images: min(image.similarity or 1 for image in images))
    tiles = [Tile(image.path, image.box, "", Path(image.path).name) for image in alone]
    strips = [Strip("", tiles[at : at + _IN_A_STRIP]) for at in range(0, len(tiles), _IN_A_STRIP)]
    note = "The most doubtful come first. The number is an image's similarity to the rest of its group."
    sections = [
        Section("Groups", list(map(_strip, groups[:MOST_STRIPS])), note, len(groups)),
        Section("Rows of images in no group", strips[:20], "", len(strips)),
    ]
    PAGE.write(path, "Groups of images", sections, str(found).split("\n"))


def cluster(
    model: ModelLike | None,
    images: ImagesLike,
    csv: PathLike | None = None,
    *,
    html: PathLike | None = None,
    by_sequence: bool = False,
    flip: bool = False,
    modality: str | None = None,
    overrides: Overrides = None,
    device_target: str | None = None,
    device_id: int | None = None,
) -> Clusters:
    """This groups `images` into individuals. They may be a float array of features, which needs no model.

    `csv` names a manifest that `train` and `gallery add` take, and `html` a page of the groups.
    `by_sequence` makes each sequence one item. Two boxes in one image are never put in one group.
    """
    table, page = as_output(csv), as_output(html)
    require_distinct(table, page)
    TABLE.kind.claim(table)
    PAGE.kind.claim(page)
    opened = None if model is None else open_model(model, overrides, device_target, device_id)
    given = Queries.of(images, opened, modality, by_sequence)
    if given.features is not None and (table or page):
        raise UserError("Features have no paths, so they give no table or page. Use the result's `groups`.")
    vectors = unit_rows(given.embed(flip))

    def work() -> Clusters:
        grouped, groups = _grouped(_with_cameras(given.samples), given.items, vectors)
        truth, source = _labels(given.samples, by_sequence)
        found = Clusters(grouped, groups, score_groups(groups, np.array(truth)), source)
        if table:
            TABLE.write(table, map(vars, found))
        if page:
            _write_page(page, found)
        return found

    return on_rank_0(given.model.embedder.ranks if given.model else ALONE, work)
