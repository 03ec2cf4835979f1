"""The strong baseline in plain PyTorch, for the speed benchmark and the parity tests to compare against."""

import torch
import torchvision
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Head(nn.Module):
    """A BatchNorm neck and both losses, around a backbone that takes normalised NCHW images."""

    def __init__(self, backbone: nn.Module, width: int, classes: int) -> None:
        super().__init__()
        self.backbone, self.neck = backbone, nn.BatchNorm1d(width)
        self.neck.bias.requires_grad_(False)
        self.classifier = nn.Linear(width, classes, bias=False)

    def features(self, images: Tensor) -> Tensor:
        return self.backbone(images)

    def embed(self, images: Tensor) -> Tensor:
        return functional.normalize(self.neck(self.features(images)))

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        features = self.features(images).float()
        identity = functional.cross_entropy(self.classifier(self.neck(features)), labels, label_smoothing=0.1)
        distances, same = torch.cdist(features, features), labels[:, None] == labels
        farthest_positive = distances.masked_fill(~same, 0).max(1).values
        nearest_negative = distances.masked_fill(same, torch.inf).min(1).values
        return identity + functional.relu(farthest_positive - nearest_negative + 0.3).mean()


class Baseline(Head):
    def __init__(self, name: str, weights: str | None, classes: int, last_stride: int = 1) -> None:
        backbone = getattr(torchvision.models, name)()
        if weights:
            backbone.load_state_dict(load_file(weights))
        width, backbone.fc = backbone.fc.in_features, nn.Identity()
        for layer in backbone.layer4.modules():
            if isinstance(layer, nn.Conv2d) and layer.stride == (2, 2):
                layer.stride = (last_stride, last_stride)
        super().__init__(backbone, width, classes)
