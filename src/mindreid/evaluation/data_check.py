"""The data check finds all that is wrong with a dataset at once, before the long work starts."""

import logging
from collections import Counter
from dataclasses import dataclass, replace

from mindreid.config.data import DataConfig
from mindreid.data.bursts import BURST, Bursts, stopped_clocks
from mindreid.data.faults import refuse_faults
from mindreid.data.image_info import ImageInfo, examine_files
from mindreid.data.leaks import SIDES, Examined, copies_across, repeats
from mindreid.data.samples import Dataset, Sample, cameras_of, identities_of
from mindreid.data.splits import scored_part
from mindreid.errors import some_of
from mindreid.evaluation.eval_set import EvalSet
from mindreid.retrieval.protocols import ONE_IDENTITY

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DataCheck:
    faults: list[str]
    notes: list[str]  # allowed, but worth knowing
    eval_set: EvalSet
    trained: Examined
    held_out: Examined
    grouped: int  # images that were found to share a sequence

    def require_usable(self) -> None:
        refuse_faults(self.faults)
        for note in self.notes:
            log.info("Note: %s", note)


def box_faults(samples: list[Sample], infos: dict[str, ImageInfo]) -> list[str]:
    faults = []
    for sample in samples:
        if sample.box and (image := infos.get(sample.path)):
            x, y, width, height = sample.box
            if x >= image.width or y >= image.height or x + width <= 0 or y + height <= 0:
                faults.append(
                    f"The box {sample.box} lies outside {sample.path}, which is {image.width}x{image.height}."
                )
    return faults


def _case_notes(samples: list[Sample]) -> list[str]:
    notes = []
    for kind, names in (("identities", set(identities_of(samples))), ("cameras", cameras_of(samples))):
        counts = Counter(name.casefold() for name in names)
        if alike := sorted((name for name in names if counts[name.casefold()] > 1), key=str.casefold):
            notes.append(
                f"These differ only in letter case, and count as different {kind}: {some_of(alike, 6)}."
            )
    return notes


def _no_match_fault(split: str, eval_set: EvalSet) -> str:
    if not len(eval_set.query) and eval_set.dataset.caveats:
        return f"No {split} image is left to score. {' '.join(eval_set.dataset.caveats)}"
    if not len(eval_set.query):
        return (
            f"There is no {split} split to score. Raise data.{split}_fraction, or set train.evaluate=false."
        )
    fault = f"No {split} query has another image of its identity to find ({eval_set.protocol}). Add some"
    if any(sample.sequence.startswith(BURST) for sample in eval_set.dataset.query):
        fault += " from other sightings (data.burst_seconds and data.near_duplicates grouped these)"
    by_camera = ", set data.match_same_camera=true" if eval_set.protocol.startswith("standard") else ""
    return f"{fault}{by_camera}, or train with train.evaluate=false."


def _scoring_findings(split: str, eval_set: EvalSet) -> tuple[list[str], list[str]]:
    (queries, rows), samples = eval_set.queries(), eval_set.dataset.query + eval_set.dataset.gallery
    unmatched = [samples[row].path for row in rows]
    if len(unmatched) == queries:
        return [_no_match_fault(split, eval_set)], []
    if eval_set.has_one_identity:
        return [
            f"{ONE_IDENTITY} Add identities to the {split} split, or train with train.evaluate=false."
        ], []
    note = f"Skipped, with no possible match: {len(unmatched):,} ({some_of(unmatched, 10)})."
    return [], [note] if unmatched else []


def _bursts_across(bursts: Bursts, samples: list[Sample], dataset: Dataset) -> list[str]:
    sides = {sample: SIDES[split] for split, group in dataset.splits() for sample in group}
    return [
        f"{one.path} in {sides[one]} and {other.path} in {sides[other]} were taken moments apart "
        "(data.burst_seconds), so they are one sequence."
        for one, other in ((samples[first], samples[second]) for first, second in bursts.timed)
        if sides[one] != sides[other]
    ]


def _without(part: Dataset, unwanted: set[Sample], why: str) -> Dataset:
    query, gallery = ([each for each in side if each not in unwanted] for side in (part.query, part.gallery))
    if not (gone := [each.path for each in part.query + part.gallery if each in unwanted]):
        return part
    if part.gallery and not gallery:  # or the queries would be matched against each other
        query = []
    caveat = f"Left out of the score, {why}: {len(gone):,} ({some_of(gone)})."
    return replace(part, query=query, gallery=gallery, caveats=(*part.caveats, caveat))


def _in_sequences(part: Dataset, bursts: Bursts) -> Dataset:
    """Gives held-out images the sequences that were found, and drops those of a training sequence."""
    found = bursts.sequences
    trained = {found.get(sample) for sample in part.train} - {None}
    crossing = {sample for sample in found if found[sample] in trained}.difference(part.train)
    part = _without(part, crossing, "as a training image is from the same burst")
    if not (count := sum(sample in found for sample in part.query + part.gallery)):
        return part
    query, gallery = (
        [sample._replace(sequence=found.get(sample, sample.sequence)) for sample in side]
        for side in (part.query, part.gallery)
    )
    caveat = (
        f"Images grouped into sequences, as bursts or near-duplicates: {count:,}. "
        "Photos of one sighting that look different and have no EXIF time are not found."
    )
    return replace(part, query=query, gallery=gallery, caveats=(*part.caveats, caveat))


def check_dataset(
    dataset: Dataset, data: DataConfig, scored: bool = True, trained: bool = True, survey: bool = False
) -> DataCheck:
    """`scored` and `trained` say what it is wanted for. Only a `survey` seeks bursts that no score meets."""
    split, part = scored_part(dataset, data)
    dataset = replace(dataset, gallery=dataset.gallery + dataset.undrawn)
    everything = [sample for _, group in dataset.splits() for sample in group]
    held_out = everything[len(dataset.train) :]
    samples = everything if trained else part.query + part.gallery
    infos, unreadable = examine_files(dataset.root, samples)
    faults, notes = list(dataset.faults), _case_notes(samples)
    if unreadable and data.skip_unreadable and infos:
        notes.append(f"Skipped, as unreadable: {len(unreadable):,} files. The first: {unreadable[0]}")
        part = _without(part, {each for each in samples if each.path not in infos}, "as unreadable")
    else:
        faults += unreadable
    faults += box_faults(samples, infos)

    leaks, conflicts = repeats(dataset, infos)
    if leaks and dataset.published:
        notes.append(
            f"The published split repeats {len(leaks):,} images across its sides. The first: {leaks[0]}"
        )
    else:
        faults += leaks
    if conflicts:
        notes.append(f"The same image has two identities: {some_of(conflicts)}.")

    grouped = 0
    if not dataset.published:
        if trained and data.near_duplicates:
            faults += copies_across(dataset, infos)
        names = {sample.identity for sample in (everything if survey else held_out)}
        related = [sample for sample in everything if sample.identity in names]
        if not trained and (others := [sample for sample in related if sample.path not in infos]):
            infos = examine_files(dataset.root, others)[0] | infos
        bursts = Bursts(related, dataset.crops(related), infos, data)
        if grouped := len(bursts.sequences):
            notes.append(bursts.describe())
            part = _in_sequences(part, bursts)
            if trained and not dataset.train_is_gallery:
                faults += _bursts_across(bursts, related, dataset)
        if data.burst_seconds and stopped_clocks(related, infos):
            notes.append("Many photos of several individuals have one EXIF time, so that time is ignored.")

    eval_set = EvalSet(part, data, {path: image.digest for path, image in infos.items()})
    if scored:
        more_faults, more_notes = _scoring_findings(split, eval_set)
        faults, notes = faults + more_faults, notes + more_notes
    training, testing = (Examined(dataset, side, infos) for side in (dataset.train, held_out))
    return DataCheck(faults, notes, eval_set, training, testing, grouped)
