"""What adding an image does to a gallery that may already hold it."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mindreid.storage.gallery import Entry, StoredGallery, blob_of, box_text
from mindreid.storage.gallery_database import TEXT, encoded


@dataclass
class Added:
    """What happened to the images that were given."""

    added: int = 0
    unchanged: int = 0
    updated: int = 0  # the file was edited or moved, or has another camera or sequence
    renamed: list[str] = field(default_factory=list)  # the paths of images that now have another name
    conflicts: list[str] = field(default_factory=list)  # of added images that another individual has too

    def __str__(self) -> str:
        counts = {"unchanged": self.unchanged, "updated": self.updated, "renamed": len(self.renamed)}
        others = "".join(f"; {word}: {count:,}" for word, count in counts.items() if count)
        return f"Images added: {self.added:,}{others}."


def copies_of(gallery: StoredGallery, entry: Entry) -> list[Entry]:
    """The stored images whose embedding is also this one's."""
    return gallery.entries("content = ? AND modality = ?", entry.content, entry.sample.modality)


def follow_renames(gallery: StoredGallery, entries: Sequence[Entry]) -> list[Entry]:
    """New photos in a folder go to the individual that its earlier photos were renamed or merged into."""
    gone = {label for label in {entry.label for entry in entries} if gallery.find(label) is None}
    names = defaultdict(set)
    for entry in entries if gallery.origin else ():
        for stored in copies_of(gallery, entry) if entry.label in gone else ():
            if stored.label == entry.label:
                names[entry.label].add(stored.sample.identity)
    new = {label: min(found) for label, found in names.items() if len(found) == 1}
    return [
        entry._replace(sample=entry.sample._replace(identity=new[entry.label]))
        if entry.label in new
        else entry
        for entry in entries
    ]


class Adding:
    """It adds `entries`, in one transaction or several. With `insist`, their name overrules a rename."""

    def __init__(self, entries: Sequence[Entry], insist: bool) -> None:
        self.counts, self._insist = Added(), insist
        self._given = {(entry.sample.path, entry.content) for entry in entries if entry.sample.path}
        self._places = {(entry.sample.path, entry.sample.box) for entry in entries if entry.sample.path}

    def _has_left(self, stored: Entry) -> bool:
        """A picture has left its path if there is no file there, or if another picture is."""
        if (stored.sample.path, stored.content) in self._given:
            return False
        return (stored.sample.path, stored.sample.box) in self._places or not os.path.lexists(
            stored.sample.path
        )

    def _overwritten_by(self, entry: Entry) -> list[Entry]:
        place = encoded(entry.sample.path), box_text(entry.sample)
        there = self._gallery.entries(f"path = {TEXT} AND box = ?", *place) if entry.sample.path else []
        return [each for each in there if each.content == entry.content or self._has_left(each)]

    def _forget_path(self, stored: Entry) -> None:
        """Cameras use their file names again. The earlier picture keeps its embedding."""
        self._gallery.database.execute("UPDATE images SET path = '' WHERE id = ?", [stored.id])

    def _write(self, entry: Entry, embedding: bytes) -> None:
        sample = entry.sample
        texts = (entry.label, sample.path, box_text(sample), sample.camera, sample.sequence, sample.modality)
        numbers = entry.content, entry.sighting, entry.trained
        self._gallery.database.execute(
            f"REPLACE INTO images VALUES (?, ?, {', '.join([TEXT] * len(texts))}, ?, ?, ?, ?)",
            (
                entry.id or None,
                self._gallery.enrol(sample.identity),
                *map(encoded, texts),
                *numbers,
                embedding,
            ),
        )

    def _agrees(self, stored: Entry, entry: Entry) -> bool:
        is_as_before = stored.label == entry.label and not self._insist
        return is_as_before or stored.sample.identity == entry.sample.identity

    def _update(self, stored: Entry, entry: Entry) -> None:
        old, given, agrees = stored.sample, entry.sample, self._agrees(stored, entry)
        sample = old._replace(
            path=given.path or old.path,
            identity=old.identity if agrees else given.identity,
            camera=given.camera or old.camera,
            sequence=given.sequence or old.sequence,
        )
        if sample == old:
            self.counts.unchanged += 1
            return
        for other in self._overwritten_by(entry) if sample.path != old.path else ():
            self._forget_path(other)
        # A name that was typed leaves the label, so that adding the folder again does not undo it.
        label = stored.label if self._insist else entry.label
        sighting = entry.sighting if given.sequence else stored.sighting
        trained = entry.trained or (agrees and stored.trained)
        self._write(
            Entry(sample, stored.content, sighting, trained, label, stored.id),
            self._gallery.embedding(stored.id),
        )
        self._gallery.forget_if_empty(old.identity)
        if agrees:
            self.counts.updated += 1
        else:
            self.counts.renamed.append(sample.path)

    def _insert(self, entry: Entry, embedding: bytes) -> None:
        for stored in self._overwritten_by(entry):
            if self._agrees(stored, entry):
                sample = entry.sample._replace(identity=stored.sample.identity)
                self._write(entry._replace(sample=sample, id=stored.id), embedding)
                self.counts.updated += 1
                return
            self._forget_path(stored)
        self._write(entry, embedding)
        self.counts.added += 1

    def add(
        self, gallery: StoredGallery, entries: Sequence[Entry], vectors: np.ndarray | None = None
    ) -> None:
        """Images that the gallery has copies of need no `vectors`."""
        self._gallery = gallery
        for row, entry in enumerate(entries):
            self._add(entry, None if vectors is None else vectors[row])

    def _add(self, entry: Entry, vector: np.ndarray | None) -> None:
        copies, path = copies_of(self._gallery, entry), entry.sample.path
        same = [each for each in copies if path and each.sample.path == path]
        moved = [each for each in copies if path and self._has_left(each)]
        if same or moved:
            self._update(max(same or moved, key=lambda each: self._agrees(each, entry)), entry)
        elif any(self._agrees(each, entry) for each in copies):
            self.counts.unchanged += 1
        elif copies:
            self._insert(entry, self._gallery.embedding(copies[0].id))
            self.counts.conflicts.append(path or f"an image of '{entry.sample.identity}'")
        elif vector is not None:  # or else another process has just removed it
            self._insert(entry, blob_of(vector))
