"""A gallery: the embeddings of named individuals, in one file that grows."""

import hashlib
import json
import os
import secrets
import shlex
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mindreid.data.samples import Sample
from mindreid.errors import RunError, UserError, some_of
from mindreid.retrieval.features import Origin, as_vectors
from mindreid.retrieval.individuals import Enrolled
from mindreid.storage.gallery_database import TEXT, connected, encoded, one_value, transaction

_ROWS_AT_ONCE = 512
_COLUMNS = "images.id, name, label, path, box, camera, sequence, modality, content, sighting, trained"


class Entry(NamedTuple):
    """One image of a gallery."""

    sample: Sample  # its path is absolute, or empty where there is no file to show
    content: int  # a hash of the file's bytes and the box, or else of the embedding
    sighting: int  # equal for the images of one sequence or burst
    trained: bool = False  # the model trained on this individual
    label: str = ""  # the identity that it was added with, which a rename leaves
    id: int = 0


class Individual(NamedTuple):
    name: str
    images: int
    sightings: int
    trained: bool


class Contents(NamedTuple):
    enrolled: Enrolled
    ids: np.ndarray  # of the images


def box_text(sample: Sample) -> str:
    return " ".join(map(str, sample.box or ()))


def blob_of(vector: np.ndarray) -> bytes:
    return vector.astype("<f4").tobytes()


def hash_of(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little", signed=True)


class StoredGallery:
    """A gallery inside one transaction. `reading` and `writing` give one."""

    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self.database, self.path = database, path

    @contextmanager
    def _checking(self) -> Iterator[None]:
        """Another program may have put any value in any column."""
        try:
            yield
        except (IndexError, TypeError, ValueError) as error:
            raise UserError(
                f"{self.path} is damaged: it holds values that no gallery has ({error})."
            ) from None

    def __getitem__(self, key: str) -> Any:
        text = one_value(self.database, "SELECT value FROM about WHERE key = ?", key)
        with self._checking():
            return json.loads(text or "null")

    def __setitem__(self, key: str, value: Any) -> None:
        self.database.execute("REPLACE INTO about VALUES (?, ?)", (key, json.dumps(value)))

    @property
    def origin(self) -> Origin | None:
        """The model that made the embeddings. An empty gallery takes any."""
        has_images = one_value(self.database, "SELECT id FROM images LIMIT 1")
        with self._checking():
            return Origin(**self["origin"]) if has_images else None

    def require_images(self) -> None:
        if self.origin is None:
            raise UserError(f"{self.path} has no images. `mindreid gallery add` adds some.")

    def set_origin(self, origin: Origin, dimensions: int) -> None:
        self["origin"], self["dimensions"] = asdict(origin), dimensions

    def require_origin(self, own: Origin, dimensions: int | None = None) -> None:
        """Refuses embeddings that cannot be compared with the gallery's."""
        if (saved := self.origin) is None:
            return
        command = f"mindreid gallery embed {shlex.quote(str(self.path))} --checkpoint MODEL"
        mend = f"To embed its images again, run: {command}"
        if saved.model != own.model:
            theirs, ours = (
                f"{each.model[:8]}, at step {each.step}" if each.model else "an unnamed one"
                for each in (saved, own)
            )
            raise UserError(
                f"{self.path} is from another model ({theirs}) than this one ({ours}), "
                f"so their features cannot be compared.\n{mend}"
            )
        if (saved.resizing, saved.flip) != (own.resizing, own.flip):
            theirs, ours = (f"{each.resizing}{' with --flip' * each.flip}" for each in (saved, own))
            raise UserError(
                f"{self.path} is from images at {theirs}, and these would be {ours}. "
                f"Use the same data.image_size, data.interpolation and --flip.\n{mend}"
            )
        if dimensions not in (None, self["dimensions"]):
            raise UserError(f"{self.path} has {self['dimensions']} dimensions, and these have {dimensions}.")

    def entries(self, condition: str = "1", *values: Any) -> list[Entry]:
        query = f"SELECT {_COLUMNS} FROM images JOIN individuals ON individual = individuals.id"
        entries = []
        for row in self.database.execute(f"{query} WHERE {condition} ORDER BY images.id", values):
            number, name, label, path, box, camera, sequence, modality, content, sighting, trained = row
            corners: Any = tuple(map(int, box.split())) or None
            sample = Sample(path, name, camera, sequence, modality, corners)
            entries.append(Entry(sample, content, sighting, bool(trained), label, number))
        return entries

    def entries_of(self, names: Sequence[str]) -> list[Entry]:
        return [entry for number in self.require(names) for entry in self.entries("individual = ?", number)]

    def entries_below(self, paths: Sequence[Path]) -> list[Entry]:
        """Each path is an image's or a folder's, which need not exist any more."""
        query = "SELECT DISTINCT path FROM images WHERE path != ''"
        real = {path: Path(os.path.realpath(path)) for (path,) in self.database.execute(query)}
        chosen: set[str] = set()
        for path in paths:
            wanted = Path(os.path.realpath(path))
            if not (found := {stored for stored, place in real.items() if place.is_relative_to(wanted)}):
                raise UserError(f"{self.path} has no image from {path}. `gallery list --images` shows them.")
            chosen |= found
        return [entry for path in sorted(chosen) for entry in self.entries(f"path = {TEXT}", encoded(path))]

    def sample(self, image_id: int) -> Sample:
        with self._checking():
            return self.entries("images.id = ?", int(image_id))[0].sample

    def embedding(self, image_id: int) -> bytes:
        return bytes(one_value(self.database, "SELECT embedding FROM images WHERE id = ?", image_id))

    def individuals(self) -> list[Individual]:
        rows = self.database.execute(
            "SELECT name, count(*), count(DISTINCT sighting), max(trained) FROM images "
            "JOIN individuals ON individual = individuals.id GROUP BY individual ORDER BY name"
        )
        return [Individual(name, images, seen, bool(trained)) for name, images, seen, trained in rows]

    def contents(self) -> Contents:
        """All that a search needs. Names and paths stay in the file, since few of them are shown."""
        self.require_images()
        count = one_value(self.database, "SELECT count(*) FROM images")
        size = one_value(self.database, "SELECT length(embedding) FROM images LIMIT 1")
        if size != 4 * (self["dimensions"] or 0) or count * size > self.path.stat().st_size:
            raise UserError(f"{self.path} is damaged: its embeddings are not of the size that it states.")
        vectors, numbers, done = np.empty((count, size // 4), "<f4"), np.empty((4, count), np.int64), 0
        cursor = self.database.execute("SELECT id, individual, sighting, trained, embedding FROM images")
        while rows := cursor.fetchmany(_ROWS_AT_ONCE):
            *columns, blobs = zip(*rows, strict=True)
            place, done = slice(done, done + len(rows)), done + len(rows)
            with self._checking():
                numbers[:, place] = columns
                vectors[place] = np.frombuffer(b"".join(blobs), "<f4").reshape(len(rows), size // 4)
        individuals = np.unique(numbers[1], return_inverse=True)[1]
        vectors = as_vectors(vectors, f"An embedding in {self.path}")
        return Contents(Enrolled(vectors, individuals, numbers[2], numbers[3] > 0), numbers[0])

    def find(self, name: str) -> int | None:
        found = one_value(self.database, f"SELECT id FROM individuals WHERE name = {TEXT}", encoded(name))
        return None if found is None else int(found)

    def enrol(self, name: str) -> int:
        if (found := self.find(name)) is not None:
            return found
        query = f"INSERT INTO individuals (name) VALUES ({TEXT})"
        return self.database.execute(query, [encoded(name)]).lastrowid or 0

    def require(self, names: Sequence[str]) -> list[int]:
        found = {name: self.find(name) for name in names}
        if absent := [f"'{name}'" for name, number in found.items() if number is None]:
            raise UserError(
                f"{self.path} has nobody named {some_of(absent)}. `gallery list` shows the names."
            )
        return [number for number in found.values() if number is not None]

    def forget_if_empty(self, name: str) -> None:
        unused = "NOT EXISTS (SELECT 1 FROM images WHERE individual = individuals.id)"
        self.database.execute(f"DELETE FROM individuals WHERE name = {TEXT} AND {unused}", [encoded(name)])

    def merge(self, names: Sequence[str], into: str) -> int:
        """Returns how many images changed their name."""
        sources, target, moved = self.require(names), self.enrol(into), 0
        for source in set(sources) - {target}:
            query = "UPDATE images SET individual = ? WHERE individual = ?"
            moved += self.database.execute(query, (target, source)).rowcount
            self.database.execute("DELETE FROM individuals WHERE id = ?", [source])
        return moved

    def remove(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.database.execute("DELETE FROM images WHERE id = ?", [entry.id])
            self.forget_if_empty(entry.sample.identity)
            self["erasing"] = True

    def replace_embeddings(self, entries: Sequence[Entry], vectors: np.ndarray, origin: Origin) -> None:
        self.set_origin(origin, vectors.shape[1])
        self.database.executemany(
            "UPDATE images SET content = ?, trained = ?, embedding = ? WHERE id = ?",
            ((e.content, e.trained, blob_of(v), e.id) for e, v in zip(entries, vectors, strict=True)),
        )


@contextmanager
def reading(path: Path) -> Iterator[StoredGallery]:
    with transaction(path) as database:
        yield StoredGallery(database, path)


def _erase(path: Path, revision: str) -> None:
    """`secure_delete` zeroes a row, but not the copies that SQLite left when it moved the row earlier."""
    try:
        with connected(path) as database:
            database.execute("VACUUM")
    except RunError as error:
        raise RunError(
            f"The images are out of {path}, but it could not be rewritten to erase their last traces. "
            f"The next change to it does that. {error}"
        ) from None
    with transaction(path, write=True) as database:
        gallery = StoredGallery(database, path)
        if gallery["revision"] == revision:  # or else another process may have removed more
            gallery["erasing"] = False


@contextmanager
def writing(path: Path) -> Iterator[StoredGallery]:
    with transaction(path, write=True) as database:
        gallery = StoredGallery(database, path)
        yield gallery
        gallery["revision"] = revision = secrets.token_hex(8)
        is_erasing = gallery["erasing"]
    if is_erasing:
        _erase(path, revision)
