"""Runs in PyTorch's environment: a peer saves a model as it does for its users, and embeds a folder's JPEGs.

The weights are random, with statistics from those images, so that every layer counts.
"""

import collections.abc
import json
import sys
from pathlib import Path

import numpy as np
import torch
import torchvision
from PIL import Image
from torch import nn
from torchvision import transforms

from benchmarks.torch_baseline import MEAN, STD


def trained_like(model, run):
    """`run` passes the images through in training mode."""
    for name, parameter in model.named_parameters():
        if parameter.ndim == 1:
            parameter.data += 0.2 * torch.randn_like(parameter)
            parameter.data *= 0.3 if name.endswith(("bn3.weight", "W.1.weight")) else 1  # keeps depth tame
    for layer in model.modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm):
            layer.momentum = 1.0
    model.train()
    run()
    for layer in model.modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm):
            layer.running_var += 0.1 * layer.running_var.mean()
    return model.eval()


def save_gradients(backbone, maps, folder):
    """Of a fixed function of the feature map in training mode, for noise images."""
    pixels = torch.randn(8, 3, 128, 64)
    with torch.enable_grad():
        backbone.train().zero_grad()
        found = maps(pixels).mean((2, 3))
        (found * torch.sin(torch.arange(found.numel())).view_as(found)).sum().backward()
    gradients = {
        name: each.grad.numpy() for name, each in backbone.named_parameters() if each.grad is not None
    }
    np.savez(folder / "gradients.npz", pixels=pixels.permute(0, 2, 3, 1).numpy(), **gradients)


def by_fastreid(case, images, folder):
    collections.Mapping = collections.abc.Mapping  # where fast-reid expects it
    import fastreid
    from fastreid.config import get_cfg
    from fastreid.data.data_utils import read_image
    from fastreid.data.transforms import build_transforms
    from fastreid.modeling import build_model
    from fastreid.utils.checkpoint import Checkpointer
    from fastreid.utils.events import EventStorage

    config = get_cfg()
    config.merge_from_file(
        str(Path(fastreid.__file__).resolve().parents[1] / "configs/Market1501" / case["recipe"])
    )
    fixed = ["MODEL.DEVICE", "cpu", "MODEL.BACKBONE.PRETRAIN", False, "MODEL.HEADS.NUM_CLASSES", 5]
    config.merge_from_list(fixed + case.get("options", []))
    (folder / "config.yaml").write_text(config.dump())
    batch = torch.stack([build_transforms(config, is_train=False)(read_image(str(path))) for path in images])
    model, labels = build_model(config), torch.arange(len(batch)) // 2
    with EventStorage(0):
        trained_like(model, lambda: model({"images": batch.clone(), "targets": labels}))
    Checkpointer(model, str(folder)).save("model", metric=np.float64(0.5))
    embeddings = model({"images": batch})
    if case.get("gradients"):
        save_gradients(model.backbone, model.backbone, folder)
    return embeddings


def _standard(images, size, interpolation="bilinear", mean=MEAN, std=STD):
    resize = transforms.Resize(size, transforms.InterpolationMode(interpolation))
    steps = transforms.Compose([resize, transforms.ToTensor(), transforms.Normalize(mean, std)])
    return torch.stack([steps(Image.open(path)) for path in images])


def by_torchreid(case, images, folder):
    import torchreid

    model, batch = (
        torchreid.models.build_model(case["backbone"], 5, pretrained=False),
        _standard(images, (256, 128)),
    )
    trained_like(model, lambda: model(batch))
    weights = nn.DataParallel(model).state_dict()
    optimizer = torch.optim.Adam(model.parameters())
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [2])
    stored = {"state_dict": weights, "rank1": np.float32(0.5), "optimizer": optimizer.state_dict()}
    torch.save(stored | {"scheduler": scheduler.state_dict()}, folder / "model.pth")
    embeddings = model(batch)
    if case.get("gradients"):
        save_gradients(model, model.featuremaps, folder)
    return embeddings


def by_bot(case, images, folder):
    """The original strong baseline's layout, put together from torchvision."""
    model, batch = nn.Module(), _standard(images, (256, 128))
    model.base, model.bottleneck = torchvision.models.resnet50(), nn.BatchNorm1d(2048)
    model.classifier = nn.Linear(2048, 5, bias=False)
    model.base.relu, model.base.fc = nn.Identity(), nn.Identity()
    model.base.layer4[0].conv2.stride = model.base.layer4[0].downsample[0].stride = (1, 1)
    trained_like(model, lambda: model.bottleneck(model.base(batch)))
    torch.save(model.state_dict(), folder / "model.pth")
    torch.save(model, folder / "whole.pth")
    return model.bottleneck(model.base(batch))


def by_transformers(case, images, folder):
    from transformers import AutoModel

    model = AutoModel.from_pretrained(case["name"]).eval()
    batch = _standard(images, case["size"], "bicubic", case["mean"], case["std"])
    if stride := case.get("stride"):  # transformers has no overlapping patches, so only its blocks serve
        tokens = model.embeddings
        tokens.patch_embeddings.projection.stride = (stride, stride)
        grid = [(side - 16) // stride + 1 for side in case["size"]]
        resized = tokens.interpolate_pos_encoding
        tokens.interpolate_pos_encoding = lambda given, *_: resized(given, 16 * grid[0], 16 * grid[1])
    options = {"interpolate_pos_encoding": True} if "vit" in case["name"] else {}
    return model(batch, **options).last_hidden_state[:, 0]


if __name__ == "__main__":
    folder, case = Path(sys.argv[1]), json.loads(sys.argv[2])
    torch.manual_seed(0)
    with torch.no_grad():
        embeddings = globals()[f"by_{case['source']}"](
            case, sorted(Path(sys.argv[3]).glob("*.jpg"))[:6], folder
        )
    np.save(folder / "embeddings.npy", nn.functional.normalize(embeddings).numpy())
