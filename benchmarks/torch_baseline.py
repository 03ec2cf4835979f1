"""The strong baseline in plain PyTorch, for the speed benchmark and the parity tests to compare against."""

import torch
import torchvision
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Baseline(nn.Module):
    """torchvision's ResNet with a BatchNorm neck. It takes normalised NCHW images."""

    def __init__(self, backbone: str, weights: str, classes: int, last_stride: int = 1) -> None:
        super().__init__()
        self.backbone = getattr(torchvision.models, backbone)()
        self.backbone.load_state_dict(load_file(weights))
        width, self.backbone.fc = self.backbone.fc.in_features, nn.Identity()
        for layer in self.backbone.layer4.modules():
            if isinstance(layer, nn.Conv2d) and layer.stride == (2, 2):
                layer.stride = (last_stride, last_stride)
        self.neck = nn.BatchNorm1d(width)
        self.neck.bias.requires_grad_(False)
        self.classifier = nn.Linear(width, classes, bias=False)

    def embed(self, images: Tensor) -> Tensor:
        return functional.normalize(self.neck(self.backbone(images)))

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        features = self.backbone(images)
        identity = functional.cross_entropy(self.classifier(self.neck(features)), labels, label_smoothing=0.1)
        distances, same = torch.cdist(features, features), labels[:, None] == labels
        farthest_positive = distances.masked_fill(~same, 0).max(1).values
        nearest_negative = distances.masked_fill(same, torch.inf).min(1).values
        return identity + functional.relu(farthest_positive - nearest_negative + 0.3).mean()
