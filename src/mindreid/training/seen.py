"""The record of every picture that a run has trained on, which its checkpoints carry."""

import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mindreid.data.hashing import distinct
from mindreid.data.image_info import examine_files, stamp_of
from mindreid.data.leaks import Examined
from mindreid.training.parent import Parent


class SeenImages:
    """It only grows: a file that changes, between two starts or during one, is recorded in both forms."""

    def __init__(self, trained: Sequence[Examined], parent: Parent) -> None:
        self._trained = list(trained)
        self.image_hashes, self.perceptual_hashes = parent.image_hashes, parent.perceptual_hashes
        for images in trained:
            self._add(images)

    def _add(self, images: Examined) -> None:
        readable = replace(images, samples=[each for each in images.samples if each.path in images.infos])
        self.image_hashes = np.union1d(self.image_hashes, readable.image_hashes)
        self.perceptual_hashes = distinct(self.perceptual_hashes, readable.perceptual_hashes)

    def add_changed_files(self) -> None:
        for index, images in enumerate(self._trained):
            root, infos = images.dataset.root, images.infos
            changed = [
                sample
                for sample in images.samples
                if sample.path not in infos
                or infos[sample.path].stamp != stamp_of(os.path.join(root, sample.path))  # noqa: PTH118
            ]
            if changed:
                now = examine_files(root, changed)[0]
                self._add(Examined(images.dataset, changed, now))
                self._trained[index] = replace(images, infos={**infos, **now})
