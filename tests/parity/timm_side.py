"""Runs in PyTorch's environment: FOLDER NAME. Writes timm's features and gradients beside the inputs."""

import sys
from pathlib import Path

import numpy as np
import timm
import torch
from torchvision.transforms.functional import normalize

from benchmarks.torch_baseline import MEAN, STD

folder, name = Path(sys.argv[1]), sys.argv[2]
given = {key: torch.from_numpy(array) for key, array in np.load(folder / "inputs.npz").items()}
images = normalize(given["images"].permute(0, 3, 1, 2) / 255, MEAN, STD)
size = {"img_size": tuple(images.shape[2:])} if "swin" in name else {}
model = timm.create_model(name, pretrained=True, num_classes=0, **size).eval()
features = model(images)
(features * given["slopes"]).sum().backward()
gradients = {key: weight.grad.numpy() for key, weight in model.named_parameters()}
np.savez(folder / "timm.npz", features=features.detach().numpy(), **gradients)
