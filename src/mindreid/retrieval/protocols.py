"""A protocol says which images are the queries and the gallery, and which of them count for each query."""

from typing import NamedTuple

import numpy as np

from mindreid.errors import UserError
from mindreid.retrieval.choices import PROTOCOLS, REGDB, SYSU
from mindreid.retrieval.labels import Rows, SplitLabels, codes

DRAWS = 10
ONE_IDENTITY = "The images to search are all of one identity, so any model would score 100%."


class Trial(NamedTuple):
    """A trial selects rows of the split's queries followed by its gallery."""

    query: Rows
    gallery: Rows


def _seeded_places(groups: np.ndarray, seed: int) -> np.ndarray:
    """Returns [N, DRAWS]: each row's place within its group, in as many shuffles."""
    generator = np.random.RandomState(seed % 2**32)  # whose stream NumPy never changes
    places, in_order = np.empty((len(groups), DRAWS), int), np.sort(groups)
    for draw in places.T:
        order = np.lexsort((generator.permutation(len(groups)), groups))
        draw[order] = np.arange(len(groups)) - np.searchsorted(in_order, in_order)
    return places


class Protocol:
    """A gallery image is dropped for a query of its identity that shares any of its `views`."""

    def __init__(self, split: SplitLabels, choice: str | None = None) -> None:
        self.choice = choice or split.protocol
        if self.choice not in PROTOCOLS:
            raise UserError(f"The protocol '{self.choice}' is not one of {', '.join(PROTOCOLS)}.")
        if self.choice in SYSU + REGDB and split.gallery is None:
            raise UserError(f"The protocol {self.choice} needs queries and a gallery.")
        self.labels = split.query if split.gallery is None else split.query + split.gallery
        self.identities = codes(self.labels.identities)
        known = self.labels.cameras
        self.cameras = np.full(len(self.labels), "") if known is None else known.astype(str)
        self.views = np.empty((len(self.labels), 0), int)
        self.caveats = list(split.caveats)
        self.blind: tuple[str, str] | None = None  # a query's camera, and the one that it ignores
        self.ranks_identities = False  # the CMC counts each wrong identity once

        queries = slice(0, len(split.query))
        given = Trial(queries, queries if split.gallery is None else slice(queries.stop, len(self.labels)))
        if self.choice in SYSU:
            self.name, self.trials = self._sysu(split, given)
        elif self.choice in REGDB:
            self.name, self.trials = self._regdb(given)
        elif self.choice == "vehicleid":
            self.name, self.trials = self._vehicle_id(split)
        else:
            self.name, self.trials = self._standard(split), [given]
        self.name += ", closed-set" if split.closed_set else ""

    @property
    def has_one_identity(self) -> bool:
        return any(len(np.unique(self.identities[trial.gallery])) == 1 for trial in self.trials)

    def _cameras_of(self, rows: Rows) -> set[str]:
        return set(self.cameras[rows].tolist()) - {""}

    def _standard(self, split: SplitLabels) -> str:
        labels = self.labels
        has_cameras = self.choice == "standard" and len(self._cameras_of(slice(None))) > 1
        has_sequences = labels.sequences is not None and bool((labels.sequences.astype(str) != "").any())
        itself = np.arange(len(labels))
        columns = [itself, labels.cameras if has_cameras else None, labels.sequences, labels.image_ids]
        self.views = np.stack([codes(column) for column in columns if column is not None], 1)
        if not (has_cameras or has_sequences):
            self.caveats.append(
                "With no cameras or sequences to keep apart, near-duplicates may flatter this score."
            )
        name = "standard" if has_cameras else "no cameras"
        name += ", sequences kept apart" if has_sequences else ""
        return name + (", each image against all others" if split.gallery is None else "")

    def _vehicle_id(self, split: SplitLabels) -> tuple[str, list[Trial]]:
        draws = _seeded_places(self.identities, split.seed).T
        trials = [Trial(np.flatnonzero(places), np.flatnonzero(places == 0)) for places in draws]
        return f"VehicleID, mean of {DRAWS} draws", trials

    def _regdb(self, given: Trial) -> tuple[str, list[Trial]]:
        if self._cameras_of(given.query) & self._cameras_of(given.gallery):
            raise UserError("RegDB's protocol needs visible queries and a thermal gallery, from two cameras.")
        _, source, target = self.choice.split("-")
        return f"RegDB, {source} to {target}", [given if source == "visible" else Trial(*given[::-1])]

    def _sysu(self, split: SplitLabels, given: Trial) -> tuple[str, list[Trial]]:
        _, place, shots = self.choice.split("-")
        cameras = self.cameras[given.gallery]
        if not (np.isin(self.cameras[given.query], ["3", "6"]).all() and np.isin(cameras, [*"1245"]).all()):
            raise UserError(
                "SYSU-MM01's protocol needs queries from cameras 3 and 6, and a gallery from 1, 2, 4 and 5."
            )
        self.blind, self.ranks_identities = ("3", "2"), True
        places, kind = split.gallery.draws if split.gallery else None, "official"
        if places is None:
            groups = self.identities[given.gallery] * 10 + cameras.astype(int)
            places, kind = _seeded_places(groups, split.seed), "seeded"
            self.caveats.append("These are not the official draws, which need exp/rand_perm_cam.mat.")
        drawn = ((1 if shots == "single" else 10) > places.T) & (
            np.isin(cameras, ["1", "2"]) | (place == "all")
        )
        trials = [Trial(given.query, len(split.query) + np.flatnonzero(draw)) for draw in drawn]
        return f"SYSU-MM01 {place}-search {shots}-shot, mean of {len(trials)} {kind} draws", trials


class Matches:
    """Finds a query's positives in the gallery, and all the gallery images that are not its negatives."""

    def __init__(self, protocol: Protocol, trial: Trial) -> None:
        self.identities = protocol.identities[trial.gallery]
        self._views, self._gallery_views = protocol.views[trial.query], protocol.views[trial.gallery]
        self._order = np.argsort(self.identities, kind="stable")
        in_order, wanted = self.identities[self._order], protocol.identities[trial.query]
        self._starts = np.searchsorted(in_order, wanted, "left")
        self._stops = np.searchsorted(in_order, wanted, "right")
        self.most_positives = int((self._stops - self._starts).sum())
        self._is_blind, self._unseen = np.zeros(len(wanted), bool), np.zeros(0, int)
        if protocol.blind:
            self._is_blind = protocol.cameras[trial.query] == protocol.blind[0]
            self._unseen = np.flatnonzero(protocol.cameras[trial.gallery] == protocol.blind[1])

    def __len__(self) -> int:
        return len(self._starts)

    def __call__(self, query: int) -> tuple[np.ndarray, np.ndarray]:
        same = self._order[self._starts[query] : self._stops[query]]
        positives = same[(self._gallery_views[same] != self._views[query]).all(1)]
        if self._is_blind[query]:
            return np.setdiff1d(positives, self._unseen, assume_unique=True), np.union1d(same, self._unseen)
        return positives, same
