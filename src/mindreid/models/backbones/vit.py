"""The Vision Transformer (Dosovitskiy et al., 2021). Tokens are float32 rows [N * T, D]."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mindreid.config import Config
from mindreid.config.model import ModelConfig
from mindreid.models.weight_names import NORM_RULES, renamed, without
from mindreid.registry import BACKBONES, BackboneSpec, Pretrained
from mindreid.storage.tensors import Arrays

POSITIONS = "backbone.tokens.positions"

_STD = 0.02
_MOST_TOKENS = 4096
_BYTES = 255  # measured, for a token, channel and block
_SHARPNESS = -0.75  # of PyTorch's bicubic interpolation. Pillow's is -0.5
_RULES = (  # transformers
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


@dataclass(frozen=True, kw_only=True)
class VisionTransformer(BackboneSpec):
    width: int
    depth: int
    heads: int
    patch: int
    epsilon: float = 1e-6
    layer_scale: bool = False
    keys: tuple[str, ...] = ("patch_stride", "drop_path")

    def build(self, config: Config, layers: Any) -> Any:
        return _network(self, config, layers)

    def grid(self, config: Config) -> tuple[int, int]:
        stride = config.model.patch_stride or self.patch
        down, across = ((side - self.patch) // stride + 1 for side in config.data.image_size)
        return down, across

    def check(self, config: Config) -> None:
        if (config.model.patch_stride or 0) > self.patch:
            raise ValueError(f"model.patch_stride above the patches' size, {self.patch}, would skip pixels.")
        down, across = self.grid(config)
        if min(down, across) < 1 or down * across > _MOST_TOKENS:
            raise ValueError(f"data.image_size must hold from 1 to {_MOST_TOKENS:,} patches.")

    def stage_count(self) -> int:
        return 1 + self.depth

    def draws(self, model: ModelConfig) -> int:
        return 2 * self.depth if model.drop_path else 0

    def image_bytes(self, config: Config) -> float:
        blocks = max(self.depth + 1 - max(config.finetune.freeze_stages, 1), 1)
        return _BYTES * (1 + math.prod(self.grid(config))) * self.width * blocks

    def convert(self, weights: Arrays, model: ModelConfig) -> Arrays:
        arrays = renamed(without(weights, r"\bpooler\.|mask_token$"), [*_RULES, *NORM_RULES])
        if {"tokens.class_token", "tokens.positions"} <= arrays.keys():
            first, others = np.split(arrays["tokens.positions"][0], [1])
            side = math.isqrt(len(others))
            arrays["tokens.class_token"], arrays["tokens.class_position"] = (
                arrays["tokens.class_token"][0, 0],
                first[0],
            )
            arrays["tokens.positions"] = others.reshape(side, -1, others.shape[1])
        return arrays

    def resize(self, weights: Arrays, shapes: Mapping[str, tuple[int, ...]]) -> Arrays:
        if POSITIONS not in weights or POSITIONS not in shapes:
            return weights
        down, across = map(_resampling, weights[POSITIONS].shape[:2], shapes[POSITIONS])
        resized = np.einsum("yh,hwd,xw->yxd", down, weights[POSITIONS], across, optimize=True)
        return weights | {POSITIONS: np.ascontiguousarray(resized, np.float32)}


_VIT_WEIGHTS = Pretrained("google/vit-base-patch16-224", (224, 224), (127.5,) * 3, (127.5,) * 3)
SIZES = {
    "vit_trial": VisionTransformer(width=96, depth=3, heads=3, patch=8),
    "vit_base": VisionTransformer(
        width=768, depth=12, heads=12, patch=16, epsilon=1e-12, is_large=True, weights=(_VIT_WEIGHTS,)
    ),
    "dinov2_small": VisionTransformer(
        width=384,
        depth=12,
        heads=6,
        patch=14,
        layer_scale=True,
        weights=(Pretrained("facebook/dinov2-small"),),
    ),
}
BACKBONES.add_built_in(SIZES)


def _resampling(old: int, new: int) -> np.ndarray:
    """Returns the matrix [new, old] of Keys' kernel over four neighbours, with the edge repeated."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    far = np.abs(centres[:, None] - taps)
    inner = ((_SHARPNESS + 2) * far - _SHARPNESS - 3) * far**2 + 1
    weights = np.where(far <= 1, inner, _SHARPNESS * (far - 1) * (far - 2) ** 2)
    matrix = np.zeros((new, old))
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), weights)
    return matrix


def _network(spec: VisionTransformer, config: Config, layers: Any) -> Any:
    import mindspore as ms
    from mindspore import Parameter, Tensor, nn, ops

    from mindreid.layers.units import draw_columns

    reshape = ops.Reshape()

    class Tokens(nn.Cell):
        """The class token, then the patches, each with its position."""

        def __init__(self, stride: int, grid: tuple[int, int]) -> None:
            super().__init__()
            self.space, self.width, self.count = layers.space(), spec.width, 1 + grid[0] * grid[1]
            self.patches = layers.conv(3, spec.width, spec.patch, stride)
            self.class_token = Parameter(layers.normal(_STD, spec.width))
            self.class_position = Parameter(layers.normal(_STD, spec.width))
            self.positions = Parameter(layers.normal(_STD, *grid, spec.width))
            self.make_room = ops.Pad(((0, 0), (1, 0), (0, 0)))

        def construct(self, x: Tensor) -> Tensor:
            tokens = self.make_room(ops.cast(self.space.tokens(self.patches(x)), ms.float32))
            offsets = ops.cat((self.class_token + self.class_position, reshape(self.positions, (-1,))))
            placed = self.space.shift(reshape(tokens, (-1, self.count * self.width)), offsets)
            return reshape(placed, (-1, self.width))

    class Block(nn.Cell):
        def __init__(self, tokens: int, drop_chance: float) -> None:
            super().__init__()
            width, self.drop_path = spec.width, layers.drop_path(drop_chance)
            self.attend, self.gelu = layers.attention(tokens, spec.heads, width), layers.gelu()
            self.norm1, self.norm2 = (layers.layer_norm(width, spec.epsilon) for _ in range(2))
            self.query, self.key, self.value, self.mix = (layers.dense(width, width, _STD) for _ in range(4))
            self.expand, self.contract = (
                layers.dense(width, 4 * width, _STD),
                layers.dense(4 * width, width, _STD),
            )
            self.scale1, self.scale2 = (
                Parameter(np.ones(width, np.float32)) if spec.layer_scale else None for _ in range(2)
            )

        def construct(self, rows: Tensor, draws: tuple[Tensor | None, ...]) -> Tensor:
            normalised = self.norm1(rows)
            attended = self.attend(self.query(normalised), self.key(normalised), self.value(normalised))
            rows = rows + self.drop_path(self.mix(attended, self.scale1), draws[0])
            widened = self.gelu(self.expand(self.norm2(rows)))
            return rows + self.drop_path(self.contract(widened, self.scale2), draws[1])

    class Network(nn.Cell):
        """It returns the class token. `draws` has two numbers an image and block, for stochastic depth."""

        def __init__(self) -> None:
            super().__init__()
            self.channels, self.depth = spec.width, spec.depth
            self.tokens = Tokens(config.model.patch_stride or spec.patch, spec.grid(config))
            chances = np.linspace(0, config.model.drop_path, spec.depth).tolist()
            self.blocks = nn.CellList([Block(self.tokens.count, chance) for chance in chances])
            self.norm = layers.layer_norm(spec.width, spec.epsilon)

        def stages(self) -> list[list[nn.Cell]]:
            *early, last = self.blocks
            return [[self.tokens], *([block] for block in early), [last, self.norm]]

        def construct(self, x: Tensor, draws: Tensor | None = None) -> Tensor:
            rows, columns = self.tokens(x), draw_columns(draws, 2 * self.depth)
            for index in range(self.depth):
                rows = self.blocks[index](rows, columns[2 * index : 2 * index + 2])
            images = reshape(rows, (-1, self.tokens.count * self.channels))
            return self.norm(self.tokens.space.narrow(images, 1, 0, self.channels))

    return Network()
