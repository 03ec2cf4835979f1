"""`mindreid.audit` finds the labels of a dataset that are probably wrong. It changes no file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mindreid.api.arguments import DataLike, Overrides, PathLike, as_output
from mindreid.api.model import ModelLike, open_model
from mindreid.api.ranks import on_rank_0
from mindreid.data.copies import find_copies
from mindreid.data.faults import refuse_faults
from mindreid.data.formats import read_dataset
from mindreid.data.formats.records import as_source
from mindreid.data.image_info import examine_files
from mindreid.data.images import Box
from mindreid.data.leaks import Examined
from mindreid.data.samples import Dataset, Sample
from mindreid.errors import UserError
from mindreid.evaluation.data_check import box_faults
from mindreid.evaluation.held_out import ALL_KEYS
from mindreid.outputs import require_distinct
from mindreid.reporting.review import MOST_STRIPS, ReviewPage, Section, Strip, Tile
from mindreid.reporting.tables import ResultTable
from mindreid.retrieval.audit import audit_vectors
from mindreid.retrieval.neighbours import highest
from mindreid.retrieval.pooling import members_of
from mindreid.storage.card import UNRECORDED_IMAGES, ModelCard

TABLE = ResultTable("audit", ("path", "identity", "finding", "suggestion", "score"))
PAGE = ReviewPage("audit")

_TITLES = {
    "wrong_label": "Wrong labels",
    "same_individual": "One individual under two names",
    "outlier": "Outliers",
    "duplicate": "Duplicates",
}
_SHOWN = 3  # pictures of each name


@dataclass(frozen=True)
class Finding:
    path: str  # empty for `same_individual`
    identity: str
    finding: str  # wrong_label, same_individual, outlier or duplicate
    suggestion: str  # the other name, or the path of the image that this one copies
    score: float  # from 0, borderline or harmless, to 1, plain
    box: Box | None = None


@dataclass(frozen=True)
class Audit:
    """It has the findings, the most suspect first, and can be indexed and looped over."""

    findings: list[Finding] = field(repr=False)
    images: int
    identities: int
    caveats: list[str]

    def __len__(self) -> int:
        return len(self.findings)

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __getitem__(self, index: int) -> Finding:
        return self.findings[index]

    @property
    def summary(self) -> str:
        counts = Counter(each.finding for each in self.findings)
        found = " ".join(f"{title}: {counts[kind]:,}." for kind, title in _TITLES.items())
        return f"Checked {self.images:,} images of {self.identities:,} identities. {found}"

    def __str__(self) -> str:
        return "\n".join([self.summary, *self.caveats])


def _labelled(dataset: Dataset, skip_unreadable: bool) -> Examined:
    """Every split is checked. A benchmark's distractors are many individuals under one name."""
    every = [sample for _, samples in dataset.splits() for sample in samples] + dataset.undrawn
    samples = [sample for sample in dict.fromkeys(every) if sample.identity != dataset.distractor]
    infos, unreadable = examine_files(dataset.root, samples)
    refuse_faults([*dataset.faults, *box_faults(samples, infos), *(() if skip_unreadable else unreadable)])
    if len(samples := [sample for sample in samples if sample.path in infos]) < 2:
        raise UserError("An audit needs labelled images. `mindreid cluster` groups unlabelled ones.")
    return Examined(dataset, samples, infos)


def _caveats(card: ModelCard, data: Examined) -> list[str]:
    advice = "Audit with a model that has not seen them, such as facebook/dinov2-small."
    if trained := int(data.among(card.image_hashes).sum()):
        return [
            f"The model trained on {trained:,} of these {len(data.samples):,} images, so it has learnt the "
            f"mistakes in their labels, and will miss many. {advice}"
        ]
    if UNRECORDED_IMAGES in card.image_hashes or not card.identities:
        return ["The model does not record what it trained on. If that was this data, it will miss mistakes."]
    if named := set(card.identities_in(data.dataset.spellings())) & {each.identity for each in data.samples}:
        return [
            f"The model trained on {len(named):,} of these names. It may have learnt their mistakes. {advice}"
        ]
    return []


class _Case:
    """This holds the images and their embeddings, to find the suspects and then to show each."""

    def __init__(self, samples: list[Sample], vectors: np.ndarray) -> None:
        self.samples, self.vectors = samples, vectors
        self.names, self.identities = np.unique([each.identity for each in samples], return_inverse=True)
        self.rows = dict(zip(self.names.tolist(), members_of(self.identities), strict=True))

    def findings(self, copies: Sequence[tuple[int, int]]) -> list[tuple[Finding, int | None, int | None]]:
        """Each comes with its image's row, and the row of the image that it copies."""
        samples, names, numbers = self.samples, self.names.tolist(), dict[object, int]()
        originals = {
            copy: first for copy, first in copies if samples[copy].identity == samples[first].identity
        }
        keys = (each[1:4] if each.sequence else originals.get(row, row) for row, each in enumerate(samples))
        sightings = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
        cameras = np.array([each.camera for each in samples])
        found: list[tuple[Finding, int | None, int | None]] = []
        for copy, first in copies:
            one, score = samples[copy], 0.0 if copy in originals else 1.0
            found.append(
                (
                    Finding(one.path, one.identity, "duplicate", samples[first].path, score, one.box),
                    copy,
                    first,
                )
            )
        for each in audit_vectors(self.vectors, self.identities, sightings, cameras):
            one = Sample("", "") if each.row is None else samples[each.row]
            other = "" if each.suggestion is None else names[each.suggestion]
            found.append(
                (
                    Finding(one.path, names[each.identity], each.finding, other, each.score, one.box),
                    each.row,
                    None,
                )
            )
        return sorted(found, key=lambda each: -each[0].score)

    def _tile(self, row: int, heading: str) -> Tile:
        return Tile(self.samples[row].path, self.samples[row].box, heading, self.samples[row].identity)

    def _nearest(self, name: str, vector: np.ndarray, heading: str, but: int | None = None) -> list[Tile]:
        rows = self.rows[name][self.rows[name] != but]
        return [self._tile(row, heading) for row in rows[highest(self.vectors[rows] @ vector, _SHOWN)]]

    def strip(self, found: Finding, row: int | None, first: int | None) -> Strip:
        name, other, score = found.identity, found.suggestion, f"Score {found.score:.2f}."
        if row is None:
            own, theirs = (self.vectors[self.rows[each]].mean(0) for each in (name, other))
            tiles = [tile._replace(kind="right") for tile in self._nearest(other, own, "other name")]
            return Strip(f"{name} may be {other}. {score}", self._nearest(name, theirs, "one name") + tiles)
        suspect, file = self._tile(row, "suspect")._replace(kind="query"), Path(found.path).name
        if first is not None:
            return Strip(f"{file} is a copy of {Path(other).name}.", [suspect, self._tile(first, "original")])
        tiles = [suspect, *self._nearest(name, self.vectors[row], "its label", row)]
        if not other:
            return Strip(f"{file} is unlike {name}, and unlike anyone else. {score}", tiles)
        tiles += [tile._replace(kind="right") for tile in self._nearest(other, self.vectors[row], "likely")]
        return Strip(f"{file} is labelled {name}, but looks like {other}. {score}", tiles)


def audit(
    model: ModelLike,
    data_dir: DataLike,
    csv: PathLike | None = None,
    *,
    html: PathLike | None = None,
    flip: bool = False,
    modality: str | None = None,
    overrides: Overrides = None,
    device_target: str | None = None,
    device_id: int | None = None,
) -> Audit:
    """This finds wrong labels, individuals under two names, outliers and duplicates, in all of `data_dir`.

    `csv` names a table of the findings, and `html` a page that shows them.
    """
    table, page = as_output(csv), as_output(html)
    require_distinct(table, page)
    TABLE.kind.claim(table)
    PAGE.kind.claim(page)
    opened = open_model(model, overrides, device_target, device_id, ALL_KEYS)
    opened.card.require_withheld(opened.overrides)
    data = _labelled(
        read_dataset(as_source(data_dir), opened.config.data), opened.config.data.skip_unreadable
    )
    root = data.dataset.root.absolute()
    samples = [sample._replace(path=str(root / sample.path)) for sample in data.samples]
    opened.require_modality(samples, modality, "--modality")
    case = _Case(samples, opened.embed(samples, modality, flip))

    def work() -> Audit:
        found = case.findings(find_copies(data))
        result = Audit(
            [each[0] for each in found], len(samples), len(case.names), _caveats(opened.card, data)
        )
        if table:
            TABLE.write(table, map(vars, result))
        if page:
            kinds = {kind: [each for each in found if each[0].finding == kind] for kind in _TITLES}
            sections = [
                Section(_TITLES[kind], [case.strip(*each) for each in some[:MOST_STRIPS]], total=len(some))
                for kind, some in kinds.items()
            ]
            PAGE.write(page, "Labels to check", sections, [result.summary], result.caveats)
        return result

    return on_rank_0(opened.embedder.ranks, work)
