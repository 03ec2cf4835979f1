"""`identify` names each query or calls it new, and writes a table and a page of the results."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mindreid.api.arguments import PathLike, as_output
from mindreid.api.gallery_queries import Answer, Matcher, Queries, model_caveats
from mindreid.api.images import ImagesLike
from mindreid.api.limits import RATE
from mindreid.api.model import OpenModel
from mindreid.api.ranks import on_rank_0
from mindreid.data.images import Box
from mindreid.data.samples import Sample
from mindreid.device.ranks import ALONE
from mindreid.errors import UserError
from mindreid.outputs import require_distinct
from mindreid.reporting.review import ReviewPage, Section, Strip, Tile
from mindreid.reporting.tables import ResultTable
from mindreid.retrieval.identification import Rule, Status

_COLUMNS = ("path", "identity", "status", "similarity", "runner_up", "runner_up_similarity", "score")
TABLE = ResultTable("identify", (*_COLUMNS, "nearest", "frames"))
PAGE = ReviewPage("identify")

_SHOWN = (2, 2)  # images of the best individual, and of the runner-up
_SECTIONS: dict[Status, tuple[str, str]] = {
    "unsure": ("Unsure", "These need your eye. The likeliest to be in the gallery come first."),
    "known": ("Known", "The least certain come first."),
    "new": ("New", "Those most like someone in the gallery come first."),
}


@dataclass(frozen=True)
class Identification:
    """`identity` is the best candidate, whatever the status."""

    path: str
    identity: str
    status: Status
    similarity: float
    runner_up: str  # empty if the gallery has one individual
    runner_up_similarity: float | None
    score: float  # what the thresholds apply to
    nearest: str  # the path of the candidate's nearest image
    frames: int = 1  # how many images were pooled in this query
    camera: str = ""
    sequence: str = ""
    box: Box | None = None


@dataclass(frozen=True)
class Identifications:
    """It has an `Identification` for each query, and can be indexed and looped over."""

    queries: list[Identification]
    rule: Rule
    caveats: list[str]

    def __len__(self) -> int:
        return len(self.queries)

    def __iter__(self) -> Iterator[Identification]:
        return iter(self.queries)

    def __getitem__(self, index: int) -> Identification:
        return self.queries[index]

    @property
    def summary(self) -> str:
        counts = Counter(each.status for each in self.queries)
        return f"Known: {counts['known']:,}. New: {counts['new']:,}. Unsure: {counts['unsure']:,}."

    def __str__(self) -> str:
        return "\n".join([self.summary, str(self.rule), *self.caveats])


def _identification(query: Sample, frames: int, answer: Answer, rule: Rule) -> Identification:
    found, best = answer.found, answer.best[0]
    return Identification(
        path=query.path,
        identity=best.identity,
        status=rule.status(found),
        similarity=min(1.0, float(found.similarity)),
        runner_up=answer.runner_up[0].identity if answer.runner_up else "",
        runner_up_similarity=min(1.0, float(found.runner_up_similarity)) if answer.runner_up else None,
        score=float(found.score),
        nearest=best.path,
        frames=frames,
        camera=query.camera,
        sequence=query.sequence,
        box=query.box,
    )


def _strip(result: Identification, answer: Answer) -> Strip:
    verb = {"known": "is", "unsure": "may be", "new": "is new. The nearest is"}[result.status]
    what = f"The sequence {result.sequence}" if result.frames > 1 else result.path or "The query"
    tiles = [Tile(result.path, result.box, "query", kind="query")]
    for heading, images, similarity in (
        ("best", answer.best, result.similarity),
        ("runner-up", answer.runner_up, result.runner_up_similarity),
    ):
        is_named = heading == "best" and result.status == "known"
        tiles += [
            Tile(
                each.path,
                each.box,
                heading,
                each.identity,
                f"{similarity:.3f}",
                "right" if is_named else "plain",
            )
            for each in images
        ]
    return Strip(f"{what} {verb} {result.identity}.", tiles)


def _write_page(path: Path, results: Identifications, answers: list[Answer]) -> None:
    pairs = sorted(zip(results, answers, strict=True), key=lambda pair: -results.rule.doubt(pair[1].found))
    sections = [
        Section(title, [_strip(*pair) for pair in pairs if pair[0].status == status], note)
        for status, (title, note) in _SECTIONS.items()
    ]
    PAGE.write(path, "Who is this?", sections, [results.summary, str(results.rule)], results.caveats)


def identify_in(
    matcher: Matcher,
    model: OpenModel | None,
    query: ImagesLike,
    *,
    false_alarm_rate: float,
    strangers: ImagesLike,
    by_sequence: bool,
    modality: str | None,
    csv: PathLike | None,
    html: PathLike | None,
) -> Identifications:
    RATE.require("false_alarm_rate", false_alarm_rate)
    table, page = as_output(csv), as_output(html)
    require_distinct(table, page)
    TABLE.kind.claim(table)
    PAGE.kind.claim(page)
    origin = matcher.origin_for(model)
    queries = Queries.of(query, model, modality, by_sequence)
    others = None if strangers is None else Queries.of(strangers, model, modality)
    if others and len(others.samples) * false_alarm_rate < 1:
        raise UserError(
            f"A rate of {false_alarm_rate:g} takes {math.ceil(1 / false_alarm_rate):,} images of strangers "
            f"to measure, and there are {len(others.samples):,}."
        )

    answers, rule = matcher.identify(queries, origin, false_alarm_rate, others, _SHOWN if page else (1, 1))
    frames = np.bincount(queries.items).tolist()
    results = Identifications(
        [_identification(*each, rule) for each in zip(queries.firsts, frames, answers, strict=True)],
        rule,
        [*rule.caveats, *model_caveats(model.card if model and not others else None)],
    )

    def write() -> None:
        if table:
            TABLE.write(table, map(vars, results))
        if page:
            _write_page(page, results, answers)

    on_rank_0(queries.model.embedder.ranks if queries.model else ALONE, write)
    return results
