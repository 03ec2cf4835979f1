"""A backbone's weights under other libraries' names, to ours. This does not import MindSpore.

A name that no rule explains is kept, so that loading then reports it.
"""

import math
import re
from collections.abc import Callable, Iterable

import numpy as np

from mindreid.config.model import ModelConfig
from mindreid.models.shapes import non_local_blocks
from mindreid.storage.tensors import Arrays

Rules = Iterable[tuple[str, str | Callable[[re.Match[str]], str]]]

NORM_RULES = (
    (r"(norm\d?|neck)\.weight$", r"\1.gamma"),
    (r"(norm\d?|neck)\.bias$", r"\1.beta"),
    (r"running_mean$", "moving_mean"),
    (r"running_var$", "moving_variance"),
)
_RESNET = (  # torchvision and IBN-Net
    (r"bn1\.IN\.", "conv1.instance_norm."),
    (r"bn1\.BN\.", "conv1.batch.norm."),
    (r"\bbn(\d)\.", r"conv\1.norm."),
    (r"downsample\.0\.", "downsample."),
    (r"downsample\.1\.", "downsample.norm."),
)
_OSNET = (  # torchreid
    (r"^(conv[23]\.2)\.0\.", r"\1."),
    (r"conv2a\.", "conv2a.0."),
    (r"conv2([a-d])\.", lambda match: f"streams.{'abcd'.index(match[1])}."),
    (r"(streams\.\d\.\d)\.conv1\.weight", r"\1.weight"),
    (r"(streams\.\d\.\d)\.conv2\.weight", r"\1.depthwise"),
    (r"\.conv\.weight", ".weight"),
    (r"\.bn\.", ".norm."),
    (r"gate\.fc1", "gate.squeeze"),
    (r"gate\.fc2", "gate.excite"),
)
_TRANSFORMER = (  # transformers
    (r"^(vit|dinov2)\.", ""),
    (r"^embeddings\.cls_token", "tokens.class_token"),
    (r"^embeddings\.position_embeddings", "tokens.positions"),
    (r"^embeddings\.patch_embeddings\.projection", "tokens.patches"),
    (r"^encoder\.layer", "blocks"),
    (r"attention\.attention\.", ""),
    (r"attention\.output\.dense", "mix"),
    (r"intermediate\.dense|mlp\.fc1", "expand"),
    (r"output\.dense|mlp\.fc2", "contract"),
    (r"layernorm_before", "norm1"),
    (r"layernorm_after", "norm2"),
    (r"^layernorm", "norm"),
    (r"layer_scale(\d)\.lambda1", r"scale\1"),
)


def renamed(arrays: Arrays, rules: Rules) -> Arrays:
    for pattern, replacement in rules:
        arrays = {re.sub(pattern, replacement, name): array for name, array in arrays.items()}
    return arrays


def without(arrays: Arrays, pattern: str) -> Arrays:
    return {name: array for name, array in arrays.items() if not re.search(pattern, name)}


def split_off(arrays: Arrays, prefix: str) -> tuple[Arrays, Arrays]:
    """Those that start with `prefix`, without it, and the rest."""
    inside = {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
    return inside, {name: array for name, array in arrays.items() if not name.startswith(prefix)}


def fold_bias(arrays: Arrays, bias: str, norm: str) -> None:
    """A bias before a batch normalisation only moves its mean."""
    mean = f"{norm}.moving_mean"
    if bias in arrays and mean in arrays and arrays[bias].shape == arrays[mean].shape:
        arrays[mean] = arrays[mean] - arrays.pop(bias)


def _non_local(arrays: Arrays, backbone: str) -> Arrays:
    """fast-reid keeps a list of these blocks for each stage."""
    for stage in range(4):
        for number, block in enumerate(non_local_blocks(backbone, stage)):
            theirs, ours = f"NL_{stage + 1}.{number}", f"layer{stage + 1}.{block}.non_local"
            arrays = renamed(
                arrays,
                [
                    (rf"^{theirs}\.W\.0", f"{ours}.output"),
                    (rf"^{theirs}\.W\.1", f"{ours}.output.norm"),
                    *NORM_RULES,
                ],
            )
            fold_bias(arrays, f"{ours}.output.bias", f"{ours}.output.norm")
            for kind in ("weight", "bias"):
                names = [f"{theirs}.{name}.{kind}" for name in ("theta", "phi", "g")]
                if all(name in arrays for name in names):
                    arrays[f"{ours}.project.{kind}"] = np.concatenate([arrays.pop(name) for name in names])
    return arrays


def _resnet(arrays: Arrays, model: ModelConfig) -> Arrays:
    arrays = renamed(arrays, [*_RESNET, *NORM_RULES])
    for unit in [
        name.removesuffix(".instance_norm.gamma") for name in arrays if "instance_norm.gamma" in name
    ]:
        if (weight := arrays.pop(f"{unit}.weight", None)) is not None:
            half = len(weight) // 2
            arrays |= {f"{unit}.instance.weight": weight[:half], f"{unit}.batch.weight": weight[half:]}
    return _non_local(arrays, model.backbone) if model.non_local else arrays


def _osnet(arrays: Arrays, model: ModelConfig) -> Arrays:
    arrays = renamed(arrays, [*_OSNET, *NORM_RULES])
    return {name: x.reshape(x.shape[:2]) if ".gate." in name else x for name, x in arrays.items()}


def _transformer(arrays: Arrays, model: ModelConfig) -> Arrays:
    arrays = renamed(without(arrays, r"\bpooler\.|mask_token$"), [*_TRANSFORMER, *NORM_RULES])
    if {"tokens.class_token", "tokens.positions"} <= arrays.keys():
        first, others = np.split(arrays["tokens.positions"][0], [1])
        side = math.isqrt(len(others))
        arrays["tokens.class_token"], arrays["tokens.class_position"] = (
            arrays["tokens.class_token"][0, 0],
            first[0],
        )
        arrays["tokens.positions"] = others.reshape(side, -1, others.shape[1])
    return arrays


def layer_and_neck(head: Arrays, model: ModelConfig) -> Arrays:
    """From torchreid's sequence of a linear layer and BatchNorm. Each part gets a copy."""
    head = renamed(
        without(head, "num_batches_tracked$"), [(r"^0\.", "reduce."), (r"^1\.", "neck."), *NORM_RULES]
    )
    fold_bias(head, "reduce.bias", "neck")
    if (weight := head.get("reduce.weight")) is not None:
        head["reduce.weight"] = weight.reshape(1, len(weight), -1)
    return {name: np.concatenate([array] * model.part_count) for name, array in head.items()}


def imagenet_weights(arrays: Arrays, model: ModelConfig) -> Arrays:
    """Without the classifier. OSNet's `fc` is its embedding's layer, which is kept if the recipe has it."""
    head, rest = split_off(without(arrays, r"^classifier\."), "fc.")
    fits = "0.weight" in head and (model.embedding_size, model.neck) == (len(head["0.weight"]), "relu")
    return backbone_weights(rest, model) | (layer_and_neck(head, model) if fits else {})


def backbone_weights(arrays: Arrays, model: ModelConfig) -> Arrays:
    convert = {"resnet": _resnet, "osnet": _osnet, "transformer": _transformer}[model.family]
    converted = convert(without(arrays, "num_batches_tracked$"), model)
    return {f"backbone.{name}": array.astype(np.float32, copy=False) for name, array in converted.items()}
