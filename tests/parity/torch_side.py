"""Runs in PyTorch's environment: reads a case from a folder, and writes PyTorch's results beside it."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from torchvision.transforms.functional import normalize

from benchmarks.torch_baseline import MEAN, STD, Baseline

folder = Path(sys.argv[1])
case, arrays = json.loads((folder / "case.json").read_text()), np.load(folder / "inputs.npz")
model = Baseline(case["backbone"], case["weights"], len(arrays["classifier"]), case["last_stride"])
model.classifier.weight.data = torch.from_numpy(arrays["classifier"])
images = normalize(torch.from_numpy(arrays["images"]).permute(0, 1, 4, 2, 3).contiguous() / 255, MEAN, STD)
labels = torch.from_numpy(arrays["labels"]).long()

results = {"embeddings": model.eval().embed(images[0]).detach().numpy(), "losses": []}
optimizer = torch.optim.SGD(model.train().parameters(), case["lr"], 0.9, weight_decay=case["weight_decay"])
for step, batch in enumerate(zip(images, labels, strict=True)):
    optimizer.zero_grad()
    loss = model(*batch)
    loss.backward()
    optimizer.step()
    results["losses"].append(loss.item())
    if step == 0:
        trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        results |= {f"gradient:{name}": weight.grad.numpy().copy() for name, weight in trained.items()}
        results |= {f"buffer:{name}": buffer.numpy().copy() for name, buffer in model.named_buffers()}
np.savez(folder / "torch.npz", **results)
