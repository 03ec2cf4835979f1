"""Each recipe's network in PyTorch, from torchvision, timm, torchreid, fast-reid or transformers."""

import collections.abc
from contextlib import ExitStack

from torch import Tensor, nn

from benchmarks.torch_baseline import Baseline, Head

_TRANSFORMERS = {"vit_base": "google/vit-base-patch16-224", "dinov2_small": "facebook/dinov2-small"}


class Transformer(Head):
    def __init__(self, name: str, classes: int) -> None:
        from transformers import AutoModel

        backbone = AutoModel.from_pretrained(_TRANSFORMERS[name])
        super().__init__(backbone, backbone.config.hidden_size, classes)
        self.options = {"interpolate_pos_encoding": True} if "vit" in name else {}

    def features(self, images: Tensor) -> Tensor:
        return self.backbone(images, **self.options).last_hidden_state[:, 0]


class Timm(Head):
    def __init__(self, model: dict, image_size: list[int], classes: int) -> None:
        import timm

        is_swin = model["backbone"].startswith("swin")
        name, size = model["backbone"], {"img_size": tuple(image_size)} if is_swin else {}
        if is_swin:
            window = "window12_384" if name.endswith("_384") else "window7_224"
            name = f"{name.removesuffix('_384')}_patch4_{window}"
        backbone = timm.create_model(name, num_classes=0, drop_path_rate=model["drop_path"], **size)
        super().__init__(backbone, backbone.num_features, classes)


class Torchreid(nn.Module):
    def __init__(self, name: str, classes: int) -> None:
        import torchreid

        super().__init__()
        self.embed = torchreid.models.build_model(name, classes, pretrained=False)

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        logits = self.embed(images)
        return sum(
            nn.functional.cross_entropy(part, labels)
            for part in (logits if isinstance(logits, list) else [logits])
        )


class FastReid(nn.Module):
    def __init__(self, model: dict, classes: int) -> None:
        collections.Mapping = collections.abc.Mapping  # where fast-reid expects it
        from fastreid.config import get_cfg
        from fastreid.modeling import build_model
        from fastreid.utils.events import EventStorage

        super().__init__()
        settings = {
            "DEVICE": "cpu",
            "META_ARCHITECTURE": "MGN" if model["parts"] == "mgn" else "Baseline",
            "BACKBONE.DEPTH": model["backbone"].removeprefix("resnet") + "x",
            "BACKBONE.FEAT_DIM": 512 if model["backbone"] in ("resnet18", "resnet34") else 2048,
            "BACKBONE.WITH_IBN": model["ibn"],
            "BACKBONE.WITH_NL": model["non_local"],
            "HEADS.NUM_CLASSES": classes,
            "HEADS.WITH_BNNECK": True,
            "HEADS.EMBEDDING_DIM": model["embedding_size"] or 0,
            "HEADS.POOL_LAYER": "GeneralizedMeanPoolingP" if model["pool"] == "gem" else "GlobalAvgPool",
            "HEADS.CLS_LAYER": "CircleSoftmax" if model["classifier"] == "circle" else "Linear",
            "LOSSES.NAME": ("CrossEntropyLoss", "TripletLoss"),
            "LOSSES.TRI.HARD_MINING": True,
        }
        config = get_cfg()
        config.merge_from_list([word for key, value in settings.items() for word in (f"MODEL.{key}", value)])
        self.embed, self.events = build_model(config), ExitStack()
        self.events.enter_context(EventStorage(0))  # its models log to one

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        return sum(self.embed({"images": images, "targets": labels}).values())


def build(model: dict, image_size: list[int], classes: int, by_fastreid: bool) -> nn.Module:
    """It returns the loss, and has `embed`."""
    name = model["backbone"]
    if name in _TRANSFORMERS:
        return Transformer(name, classes)
    if name.startswith(("swin", "convnext")):
        return Timm(model, image_size, classes)
    if name.startswith("osnet") or model["parts"] == "pcb":
        return Torchreid(f"pcb_p{model['stripes']}" if model["parts"] == "pcb" else name, classes)
    if by_fastreid or model["ibn"] or model["non_local"] or model["parts"] == "mgn":
        return FastReid(model, classes)
    return Baseline(name, None, classes, model["last_stride"])
