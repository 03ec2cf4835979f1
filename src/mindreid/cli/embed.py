"""`mindreid embed`."""

import logging
from argparse import Namespace

from mindreid.cli.loose_images import crops_of, find_images, require_modality
from mindreid.config import parse_overrides
from mindreid.embedding import read_card
from mindreid.errors import UserError
from mindreid.evaluation.held_out import (
    RESIZING_KEYS,
    RUNNING_KEYS,
    find_held_out,
    running_config,
    start_embedder,
)
from mindreid.evaluation.scoring import embed_images, origin_of
from mindreid.retrieval.features import Side
from mindreid.storage.features import FEATURES, claim_features, write_features, write_gallery

log = logging.getLogger(__name__)


def _embed_images(arguments: Namespace) -> None:
    card = read_card(arguments.checkpoint)
    config = running_config(card, parse_overrides(arguments.overrides), RESIZING_KEYS + RUNNING_KEYS)
    require_modality(card, arguments.modality, "--modality")
    images = find_images(arguments.images, config.data.skip_unreadable)
    claim_features(arguments.output, len(images))
    embedder = start_embedder(arguments.checkpoint, config, arguments)
    vectors = embed_images(embedder, crops_of(images), arguments.modality, arguments.flip)
    origin = origin_of(embedder.card, config.data, arguments.flip)
    write_gallery(arguments.output, Side(vectors, images), origin)
    log.info("Wrote %s: %s images, for `mindreid search`.", arguments.output, f"{len(images):,}")


def _embed_split(arguments: Namespace) -> None:
    if arguments.modality:
        raise UserError("--modality is for --images. A dataset gives each image's own.")
    held_out = find_held_out(arguments.checkpoint, arguments)
    split = held_out.eval_set.split
    claim_features(arguments.output, len(split.query) + len(split.gallery or ()))
    if features := held_out.embed(arguments, arguments.flip):
        write_features(arguments.output, features)
        log.info("Wrote %s: the %s split, for `mindreid eval`.", arguments.output, features.split.name)


def run(arguments: Namespace) -> None:
    FEATURES.claim(arguments.output)
    (_embed_images if arguments.images else _embed_split)(arguments)
