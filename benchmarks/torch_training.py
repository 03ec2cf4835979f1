"""Trains the PyTorch baseline as its users do: eager float32, with torchvision's transforms and a DataLoader.

It runs in PyTorch's environment, reads its job from a JSON file, and writes a line a step like train.py.
"""

import json
import sys
import time
from pathlib import Path

import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from benchmarks.torch_baseline import MEAN, STD, Baseline


class Images(Dataset):
    def __init__(self, job: dict) -> None:
        self.paths, self.labels = job["paths"], job["labels"]
        self.transform = transforms.Compose(
            [
                transforms.Resize(job["size"], transforms.InterpolationMode(job["interpolation"])),
                transforms.RandomHorizontalFlip(),
                transforms.RandomCrop(job["size"], padding=job["pad"]),
                transforms.ToTensor(),
                transforms.Normalize(MEAN, STD),
                transforms.RandomErasing(),
            ]
        )

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.transform(Image.open(self.paths[index]).convert("RGB")), self.labels[index]


def main() -> None:
    job = json.loads(Path(sys.argv[1]).read_text())
    model = Baseline(job["backbone"], job["weights"], max(job["labels"]) + 1).train()
    optimizer = torch.optim.Adam(model.parameters(), 3.5e-4, weight_decay=5e-4)
    with Path(sys.argv[2]).open("w", buffering=1) as metrics:
        before = time.perf_counter()
        for images, labels in DataLoader(
            Images(job), batch_sampler=job["batches"], num_workers=job["workers"]
        ):
            optimizer.zero_grad()
            model(images, labels).backward()
            optimizer.step()
            now = time.perf_counter()
            print(json.dumps({"images_per_second": len(labels) / (now - before)}), file=metrics)
            before = now


if __name__ == "__main__":
    main()
