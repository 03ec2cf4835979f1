"""Images and features become a gallery's entries here, and are added or embedded again."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mindreid.api.arguments import as_path, is_path
from mindreid.api.images import ImagesLike, examine_images
from mindreid.api.model import OpenModel
from mindreid.config.data import DataConfig
from mindreid.data.bursts import Bursts
from mindreid.data.formats.tree import subfolders
from mindreid.data.image_info import ImageInfo, byte_hashes, examine_files
from mindreid.data.images import Crop
from mindreid.data.samples import Sample
from mindreid.errors import RunError, UserError, printable, some_of
from mindreid.names import canonical, is_unknown, usual_spellings
from mindreid.retrieval.features import Origin
from mindreid.retrieval.pooling import unit_rows
from mindreid.storage.card import ModelCard
from mindreid.storage.gallery import Entry, blob_of, hash_of, reading, writing
from mindreid.storage.gallery_adding import Added, Adding, copies_of, follow_renames
from mindreid.storage.gallery_database import create_gallery, exists

log = logging.getLogger(__name__)

_SAVED_EVERY = 2048  # images, so that a killed command loses little work


def as_name(name: object) -> str:
    if name is None or is_unknown(spelt := canonical(str(name))):
        raise UserError(f"'{name}' cannot be an individual's name, since it means that nobody knows.")
    return spelt


def _named(samples: list[Sample], identity: str | None) -> list[Sample]:
    if identity is not None:
        if others := sorted({sample.identity for sample in samples} - {"", identity}):
            raise UserError(f"These images already have names: {some_of(others)}. Leave out --identity.")
        return [sample._replace(identity=identity) for sample in samples]
    if not (named := [sample for sample in samples if sample.identity]):
        raise UserError("These images have no names. Give --identity NAME, identity folders or a manifest.")
    if len(named) < len(samples):
        log.info("Images without a name, which are left out: %s.", f"{len(samples) - len(named):,}")
    return named


def _gather(
    images: ImagesLike, identity: str | None, data: DataConfig
) -> tuple[list[Sample], dict[str, ImageInfo]]:
    try:
        samples, infos = examine_images(images, data, labelled_folders=identity is None)
    except UserError as error:
        folders = [
            as_path(each) for each in (images if isinstance(images, list) else [images]) if is_path(each)
        ]
        if identity is None and any(each.is_dir() and not subfolders(each) for each in folders):
            raise UserError(f"{error}\nIf the images show one individual, give --identity NAME.") from None
        raise
    firsts: dict[Crop, Sample] = {}
    for sample in _named(samples, identity):
        if (first := firsts.setdefault(Crop(sample.path, sample.box), sample)).identity != sample.identity:
            raise UserError(
                f"{sample.path} is given as '{first.identity}' and as '{sample.identity}'. "
                "Keep one name, or give each individual's box."
            )
    return list(firsts.values()), infos


def _examine(samples: Sequence[Sample]) -> dict[str, ImageInfo]:
    """A file that cannot be read is left out."""
    by_folder = defaultdict(list)
    for sample in samples:
        by_folder[Path(sample.path).parent].append(sample._replace(path=Path(sample.path).name))
    found = ((folder, examine_files(folder, some)[0]) for folder, some in by_folder.items())
    infos = {folder / name: info for folder, named in found for name, info in named.items()}
    return {sample.path: infos[Path(sample.path)] for sample in samples if Path(sample.path) in infos}


def _trained_names(card: ModelCard, names: set[str]) -> set[str]:
    """A run on several datasets starts each name with its dataset's number."""
    spellings = {other: name for name in names for other in (*usual_spellings(name), name)}
    known = card.identities_in(spellings)
    known = [*known, *(name.partition(":")[2] for name in known if name.partition(":")[0].isdigit())]
    return {spellings[name] for name in known if name in spellings}


def _with_contents(entries: Sequence[Entry], infos: dict[str, ImageInfo], card: ModelCard) -> list[Entry]:
    """The model trained on an individual if it knows the name, or any one of the files."""
    samples = [entry.sample for entry in entries]
    contents = byte_hashes(samples, infos)
    frames = byte_hashes((sample._replace(box=None) for sample in samples), infos)
    is_seen = np.isin(contents, card.image_hashes) | np.isin(frames, card.image_hashes)
    names = _trained_names(card, {name for entry in entries for name in (entry.label, entry.sample.identity)})
    return [
        entry._replace(
            content=content, trained=seen or not names.isdisjoint((entry.label, entry.sample.identity))
        )
        for entry, content, seen in zip(entries, contents.tolist(), is_seen.tolist(), strict=True)
    ]


def _sighting(sample: Sample, otherwise: int) -> int:
    return hash_of(repr(sample[1:4]).encode()) if sample.sequence else otherwise


def _with_bursts(entries: list[Entry], infos: dict[str, ImageInfo], data: DataConfig) -> list[Entry]:
    samples = [entry.sample for entry in entries]
    bursts = Bursts(samples, [Crop(sample.path, sample.box) for sample in samples], infos, data).sequences
    firsts: dict[str, int] = {}
    return [
        entry._replace(sighting=firsts.setdefault(bursts[entry.sample], entry.sighting))
        if entry.sample in bursts
        else entry
        for entry in entries
    ]


def _warn(counts: Added) -> Added:
    if counts.renamed:
        log.warning("WARNING: These images now have another name: %s.", printable(some_of(counts.renamed)))
    if counts.conflicts:
        log.warning(
            "WARNING: Another individual has the same picture as %s. Remove the wrong one, or merge the two.",
            printable(some_of(counts.conflicts)),
        )
    return counts


def add_images(
    path: Path,
    model: OpenModel,
    origin: Origin,
    images: ImagesLike,
    identity: str | None,
    modality: str | None,
) -> Added:
    samples, infos = _gather(images, identity, model.config.data)
    model.require_modality(samples, modality, "--modality")
    given = (modality or "").lower() if model.card.config.model.modality_stems else ""
    samples = [sample._replace(modality=sample.modality or given) for sample in samples]
    entries = _with_contents([Entry(each, 0, 0, label=each.identity) for each in samples], infos, model.card)
    entries = [entry._replace(sighting=_sighting(entry.sample, entry.content)) for entry in entries]
    is_new = [True] * len(entries)
    if exists(path):
        with reading(path) as gallery:
            gallery.require_origin(origin)
            entries = entries if identity else follow_renames(gallery, entries)
            is_new = [not copies_of(gallery, entry) for entry in entries]
    held = [entry for entry, new in zip(entries, is_new, strict=True) if not new]
    fresh = _with_bursts(
        [entry for entry, new in zip(entries, is_new, strict=True) if new], infos, model.config.data
    )
    adding = Adding(entries, insist=bool(identity))
    if held:  # first, so that a moved file frees its old path
        with writing(path) as gallery:
            adding.add(gallery, held)
    for first in range(0, len(fresh), _SAVED_EVERY):
        some = fresh[first : first + _SAVED_EVERY]
        vectors = model.embed([entry.sample for entry in some], flip=origin.flip)
        _store(path, some, vectors, origin, adding)
    return _warn(adding.counts)


def _store(path: Path, entries: Sequence[Entry], vectors: np.ndarray, origin: Origin, adding: Adding) -> None:
    create_gallery(path)
    with writing(path) as gallery:
        gallery.require_origin(origin, vectors.shape[1])
        gallery.set_origin(origin, vectors.shape[1])
        adding.add(gallery, entries, vectors)


def add_vectors(
    path: Path,
    vectors: np.ndarray,
    samples: list[Sample],
    origin: Origin,
    card: ModelCard | None,
    identity: str | None,
) -> Added:
    if identity is None:
        spelt = {name: canonical(name) for name in {sample.identity for sample in samples}}
        spelt = {name: "" if is_unknown(each) else each for name, each in spelt.items()}
        samples = [sample._replace(identity=spelt[sample.identity]) for sample in samples]
        if not all(is_named := [bool(sample.identity) for sample in samples]):
            vectors = vectors[is_named]
    samples, vectors = _named(samples, identity), unit_rows(vectors)
    if not vectors.any(1).all():
        raise UserError("Some of the features are all zeros, so they are like nothing. Leave them out.")
    trained = _trained_names(card, {sample.identity for sample in samples}) if card else set()
    contents = (hash_of(blob_of(vector)) for vector in vectors)
    entries = [
        Entry(sample, content, _sighting(sample, content), sample.identity in trained, sample.identity)
        for sample, content in zip(samples, contents, strict=True)
    ]
    if identity is None and exists(path):
        with reading(path) as gallery:
            entries = follow_renames(gallery, entries)
    _store(path, entries, vectors, origin, adding := Adding(entries, insist=bool(identity)))
    return _warn(adding.counts)


def embed_again(path: Path, model: OpenModel, origin: Origin, drop_missing: bool) -> int:
    """The gallery changes in one step, at the end. This returns how many images it then has."""
    with reading(path) as gallery:
        gallery.require_images()
        stored, revision = gallery.entries(), gallery["revision"]
        from_features = {each.id for each in stored if each.content == hash_of(gallery.embedding(each.id))}
    infos = _examine([entry.sample for entry in stored if entry.sample.path])
    kept: list[Entry] = []
    lost: list[Entry] = []
    for old, new in zip(stored, _with_contents(stored, infos, model.card), strict=True):
        is_same = old.sample.path in infos and (old.content == new.content or old.id in from_features)
        (kept if is_same else lost).append(new)
    if not kept or (lost and not drop_missing):
        names = [entry.sample.path or f"an image of '{entry.sample.identity}'" for entry in lost]
        raise UserError(
            f"{len(lost):,} of the {len(stored):,} images of {path} have moved, changed or gone: "
            f"{some_of(names)}.\nAdd them from their new place with the gallery's own model, "
            "or pass --drop_missing to take them out."
        )
    samples = [entry.sample for entry in kept]
    if model.card.config.model.modality_stems and not all(sample.modality for sample in samples):
        raise UserError(f"This model needs each image's modality, which {path} lacks. Make a new gallery.")
    vectors = model.embed(samples, flip=origin.flip)
    with writing(path) as gallery:
        if gallery["revision"] != revision:
            raise RunError(f"Another process changed {path}, so it keeps its model. Run the command again.")
        gallery.remove(lost)
        gallery.replace_embeddings(kept, vectors, origin)
    return len(kept)
