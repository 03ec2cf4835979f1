"""Finds what would stop a run late, before it starts."""

from collections import defaultdict
from collections.abc import Sequence

from tqdm import tqdm

from mindreid.data.images import fault_in
from mindreid.data.samples import Dataset
from mindreid.errors import UserError

_FAULTS_SHOWN = 10


def check_images(paths: Sequence[str]) -> None:
    progress = tqdm(paths, "Checking images", unit="image", leave=False, delay=1, disable=None)
    if faults := [fault for fault in map(fault_in, progress) if fault]:
        summary = f"Damaged images: {len(faults):,}. Replace or remove them."
        raise UserError("\n".join([summary, *faults[:_FAULTS_SHOWN]]))


def check_scorable(dataset: Dataset) -> None:
    """At least one query must have a match."""
    if not dataset.query:
        raise UserError(
            "No identities are held out to score. Raise data.test_fraction or set train.evaluate=false."
        )
    views = defaultdict(set)
    for sample in dataset.gallery or dataset.query:
        views[sample.identity].add(sample.camera or sample.path)
    if not any(views[query.identity] - {query.camera or query.path} for query in dataset.query):
        other = "an image from another camera" if dataset.query[0].camera else "another image"
        raise UserError(
            f"Nothing can be scored: no query in {dataset.root} has {other} of its identity to find. "
            "Add some, or train with train.evaluate=false."
        )
