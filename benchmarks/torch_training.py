"""Trains and embeds in PyTorch as its users do, with torchvision's transforms and a DataLoader: JOB MODE."""

import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from benchmarks.timing import images_per_second
from benchmarks.torch_baseline import MEAN, STD
from benchmarks.torch_models import build


class Images(Dataset):
    def __init__(self, job: dict) -> None:
        self.paths, self.labels, size = job["paths"], job["labels"], job["data"]["image_size"]
        resize = transforms.Resize(size, transforms.InterpolationMode(job["data"]["interpolation"]))
        move = [transforms.RandomHorizontalFlip(), transforms.RandomCrop(size, padding=job["augment"]["pad"])]
        normalise = [transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
        self.plain = transforms.Compose([resize, *normalise])
        self.augmented = transforms.Compose([resize, *move, *normalise, transforms.RandomErasing()])

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.augmented(Image.open(self.paths[index]).convert("RGB")), self.labels[index]


def main() -> None:
    job, mode = json.loads(Path(sys.argv[1]).read_text()), sys.argv[2]
    layout = torch.channels_last if mode in ("channels-last", "bfloat16") else torch.contiguous_format
    precision, images = torch.autocast("cpu", enabled=mode == "bfloat16"), Images(job)
    model = build(job["model"], job["data"]["image_size"], max(job["labels"]) + 1, mode == "fast-reid")
    model = model.to(memory_format=layout).train()
    optimizer = torch.optim.Adam(model.parameters(), 3.5e-4, weight_decay=5e-4)
    if job["optimizer"]["name"] == "sgd":
        optimizer = torch.optim.SGD(model.parameters(), 1e-4, 0.9, weight_decay=5e-4)
    rates, before = [], time.perf_counter()
    for batch, labels in DataLoader(images, batch_sampler=job["batches"], num_workers=job["data"]["workers"]):
        optimizer.zero_grad()
        with precision:
            loss = model(batch.contiguous(memory_format=layout), labels)
        loss.backward()
        optimizer.step()
        rates.append(len(labels) / (time.perf_counter() - before))
        before = time.perf_counter()

    def embed(paths: Sequence[str]) -> torch.Tensor:
        batch = torch.stack([images.plain(Image.open(path).convert("RGB")) for path in paths])
        with torch.no_grad(), precision:
            return model.eval().embed(batch.contiguous(memory_format=layout))

    embedding = {count: images_per_second(embed, job["paths"][:count]) for count in job["embedding_batches"]}
    print(json.dumps({"steps": rates} | embedding))


if __name__ == "__main__":
    main()
