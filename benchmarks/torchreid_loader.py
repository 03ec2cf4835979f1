"""Runs in torchreid's environment: prints the images a second of its training loader, in one process."""

import sys
import time
from itertools import chain, islice, repeat
from pathlib import Path

from torchreid.data import ImageDataManager, ImageDataset, register_image_dataset


class Listed(ImageDataset):
    def __init__(self, **options: object) -> None:
        rows = (line.split(" ", 1) for line in Path(sys.argv[1]).read_text().splitlines())
        train = [(path, int(label), 0) for label, path in rows]
        super().__init__(train, train[:1], train[:1], **options)


register_image_dataset("listed", Listed)
manager = ImageDataManager(
    sources="listed",
    height=256,
    width=128,
    transforms=["random_flip", "random_crop", "random_erase"],
    batch_size_train=64,
    workers=0,
    train_sampler="RandomIdentitySampler",
    use_gpu=False,
)
began = time.perf_counter()
batches = islice(chain.from_iterable(repeat(manager.train_loader)), int(sys.argv[2]))
print(sum(len(batch["img"]) for batch in batches) / (time.perf_counter() - began))
