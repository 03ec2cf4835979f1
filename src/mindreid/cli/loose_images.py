"""Images without labels, named one by one or by their folders."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mindreid.data.faults import refuse_faults
from mindreid.data.formats.tree import images_below
from mindreid.data.image_info import examine_files
from mindreid.data.images import Crop
from mindreid.errors import UserError
from mindreid.retrieval.labels import Labels
from mindreid.storage.card import ModelCard

log = logging.getLogger(__name__)


def find_images(sources: Sequence[Path], skip_unreadable: bool = False) -> Labels:
    """Each once, in the order given, and every one readable."""
    paths: list[str] = []
    by_folder: dict[Path, list[str]] = defaultdict(list)
    for source in map(Path.absolute, sources):
        if not source.exists():
            raise UserError(f"There is no image or folder at {source}.")
        folder, names = (source, images_below(source)) if source.is_dir() else (source.parent, [source.name])
        if not names:
            raise UserError(f"There are no images in {source}.")
        by_folder[folder] += names
        paths += [str(folder / name) for name in names]
    readable, faults = set(), []
    for folder, names in by_folder.items():
        infos, unreadable = examine_files(folder, names)
        readable |= {str(folder / name) for name in infos}
        faults += unreadable
    if not (skip_unreadable and readable):
        refuse_faults(faults)
    elif faults:
        log.info("Skipped, as unreadable: %d files. The first: %s", len(faults), faults[0])
    unique = np.array([path for path in dict.fromkeys(paths) if path in readable], object)
    return Labels(np.full(len(unique), ""), paths=unique)


def crops_of(images: Labels) -> list[Crop]:
    return [] if images.paths is None else list(map(Crop, images.paths))


def require_modality(card: ModelCard, modality: str | None, flag: str) -> None:
    if card.config.model.modality_stems and not modality:
        raise UserError(f"This model has a stem for each modality. Give {flag} visible or {flag} infrared.")
