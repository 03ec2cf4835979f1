"""The Swin Transformer (Liu et al., 2021). Tokens are float32 rows [N * H * W, C].

At any image size, it pads, shifts and shrinks its windows as timm does. The weights' shapes stay the same.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mindreid.config import Config
from mindreid.config.model import ModelConfig
from mindreid.models.weight_names import NORM_RULES, renamed, without
from mindreid.registry import BACKBONES, BackboneSpec, Pretrained
from mindreid.storage.tensors import Arrays

Grid = tuple[int, int]

_PATCH, _HEAD_WIDTH, _STD, _EPSILON = 4, 32, 0.02, 1e-5
_MASKED = -100.0
_BYTES = 90  # measured, for a token, channel and block
_RULES = (  # timm
    (r"^patch_embed\.proj", "stem.conv"),
    (r"^patch_embed", "stem"),
    (r"attn\.proj", "attention.mix"),
    (r"attn\.relative_position_bias_table", "attention.positions.bias"),
    (r"attn\.", "attention."),
    (r"mlp\.fc1", "expand"),
    (r"mlp\.fc2", "contract"),
    (r"^layers", "levels"),
)


@dataclass(frozen=True, kw_only=True)
class Swin(BackboneSpec):
    width: int  # of the first stage. Each later one doubles it
    depths: tuple[int, ...]
    window: int = 7
    keys: tuple[str, ...] = ("drop_path", "pool", "parts")
    is_large: bool = True

    def build(self, config: Config, layers: Any) -> Any:
        return _network(self, config, layers)

    def grid(self, config: Config, stage: int) -> Grid:
        down, across = (math.ceil(side // _PATCH / 2**stage) for side in config.data.image_size)
        return down, across

    def check(self, config: Config) -> None:
        if min(config.data.image_size) < _PATCH:
            raise ValueError(f"This backbone needs a data.image_size of at least {_PATCH} a side.")

    def stage_count(self) -> int:
        return 1 + len(self.depths)

    def draws(self, model: ModelConfig) -> int:
        return 2 * sum(self.depths) if model.drop_path else 0

    def image_bytes(self, config: Config) -> float:
        blocks = [depth / 2**stage for stage, depth in enumerate(self.depths)]
        trained = sum(blocks[max(config.finetune.freeze_stages - 1, 0) :])
        return _BYTES * math.prod(self.grid(config, 0)) * self.width * max(trained, 1)

    def convert(self, weights: Arrays, model: ModelConfig) -> Arrays:
        """The keys' bias is dropped. It adds the same to all of a query's scores, which softmax ignores."""
        kept = without(weights, r"^head\.fc\.|attn_mask$|relative_position_index$")
        arrays: Arrays = {}
        side = 2 * self.window - 1
        for name, array in renamed(kept, [*_RULES, *NORM_RULES]).items():
            owner, joined, kind = name.rpartition("qkv.")
            if joined and kind == "weight":
                parts = (f"{owner}{part}.weight" for part in ("query", "key", "value"))
                arrays |= dict(zip(parts, np.array_split(array, 3), strict=True))
            elif joined:
                arrays[f"{owner}query.bias"], _, arrays[f"{owner}bias"] = np.array_split(array, 3)
            elif name.endswith("positions.bias") and len(array) == side * side:
                arrays[name] = np.ascontiguousarray(array.reshape(side, side, -1).transpose(0, 2, 1))
            else:
                arrays[name] = array
        return arrays


def _size(name: str, width: int, third_depth: int, tag: str, window: int = 7) -> Swin:
    side = 32 * window
    weights = (Pretrained(f"timm/swin_{name}_patch4_window{window}_{side}.{tag}", (side, side)),)
    return Swin(width=width, depths=(2, 2, third_depth, 2), window=window, weights=weights)


BACKBONES.add_built_in(
    {
        "swin_trial": Swin(width=64, depths=(2, 1), window=4, is_large=False),
        "swin_tiny": _size("tiny", 96, 6, "ms_in1k"),
        "swin_small": _size("small", 96, 18, "ms_in22k"),
        "swin_base": _size("base", 128, 18, "ms_in22k"),
        "swin_large": _size("large", 192, 18, "ms_in22k"),
        "swin_large_384": _size("large", 192, 18, "ms_in22k", window=12),
    }
)


def _in_windows(values: np.ndarray, window: Grid, fill: int) -> np.ndarray:
    """Pads a map [H, W] below and to the right, and returns it as [windows, places in a window]."""
    margins = [(0, -side % size) for side, size in zip(values.shape, window, strict=True)]
    padded = np.pad(values, margins, constant_values=fill)
    blocks = padded.reshape(len(padded) // window[0], window[0], -1, window[1])
    return blocks.transpose(0, 2, 1, 3).reshape(-1, math.prod(window))


def _mask(grid: Grid, window: Grid, shift: Grid) -> np.ndarray:
    """Returns [windows, queries, keys]. It parts the places that only the cyclic shift brought together."""
    down, across = (
        np.arange(side + -side % size)[::-1] < moved
        for side, size, moved in zip(grid, window, shift, strict=True)
    )
    regions = _in_windows(2 * down[:, None] + across, window, 0)
    return np.where(regions[:, :, None] == regions[:, None], 0, _MASKED)


def _offset_weights(size: int, full: int, is_shrunk: bool) -> np.ndarray:
    """Returns [queries * keys, 2 * full - 1] for one axis: how each pair reads the table of offsets.

    For a shrunk window, timm interpolates the table, with each entry 1% further from the last.
    """
    far = np.cumsum((1.01 if is_shrunk else 1) ** np.arange(full - 1))
    known = np.concatenate([-far[::-1], [0], far])
    offsets = np.subtract.outer(np.arange(size), np.arange(size)).ravel()
    return np.stack([np.interp(offsets, known, entry) for entry in np.eye(len(known))], 1)


def _attention_class(spec: Swin, layers: Any) -> Any:
    import mindspore as ms
    from mindspore import Parameter, Tensor, nn, ops

    from mindreid.layers.regroup import PADDING, Regroup, places_of

    class Positions(nn.Cell):
        """Returns the relative position bias of a window's scores, [heads, queries * keys]."""

        def __init__(self, heads: int, window: Grid) -> None:
            super().__init__()
            self.side, is_shrunk = 2 * spec.window - 1, min(window) < spec.window
            self.bias = Parameter(layers.normal(_STD, self.side, heads, self.side))
            down, across = (_offset_weights(size, spec.window, is_shrunk) for size in window)
            self.down, self.across = Tensor(down, ms.float32), Tensor(across.T, ms.float32)
            self.by_pair, self.product = (window[0], window[0], heads, window[1], window[1]), ops.MatMul()

        def construct(self) -> Tensor:
            by_row = self.product(self.down, self.bias.reshape(self.side, -1))
            by_pair = self.product(by_row.reshape(-1, self.side), self.across).reshape(self.by_pair)
            return ops.transpose(by_pair, (2, 0, 3, 1, 4)).reshape(self.by_pair[2], -1)

    class Windows(nn.Cell):
        """Attention within windows. One Gather shifts, pads and cuts the map, and splits the heads."""

        def __init__(self, heads: int, grid: Grid, window: Grid, shift: Grid) -> None:
            super().__init__()
            self.area, count = math.prod(window), math.prod(grid) * heads
            rolled = np.roll(np.arange(math.prod(grid)).reshape(grid), np.negative(shift), (0, 1))
            tokens = _in_windows(rolled, window, PADDING).ravel()
            sources = np.where(tokens == PADDING, PADDING, tokens * heads + np.arange(heads)[:, None]).ravel()
            self.cut = Regroup(sources, count, _HEAD_WIDTH)
            self.join = Regroup(places_of(sources, count), len(sources), _HEAD_WIDTH)
            mask = _mask(grid, window, shift)
            self.count, self.mask = len(mask), Tensor(mask.reshape(1, -1), ms.float32)
            self.space, self.softmax, self.width = layers.space(), layers.softmax(), heads * _HEAD_WIDTH
            self.product, self.product_nt = ops.BatchMatMul(), ops.BatchMatMul(transpose_b=True)

        def windows(self, rows: Tensor) -> Tensor:
            return self.cut(rows).reshape(-1, self.area, _HEAD_WIDTH)

        def construct(self, query: Tensor, key: Tensor, value: Tensor, positions: Tensor) -> Tensor:
            bias = (ops.tile(positions, (1, self.count)) + self.mask).reshape(-1)
            scores = self.product_nt(self.windows(query * _HEAD_WIDTH**-0.5), self.windows(key))
            biased = self.space.shift(ops.cast(scores, ms.float32).reshape(-1, bias.shape[0]), bias)
            weights = ops.cast(self.softmax(biased.reshape(-1, self.area)), value.dtype)
            attended = self.product(weights.reshape(-1, self.area, self.area), self.windows(value))
            return self.join(attended).reshape(-1, self.width)

    class Attention(nn.Cell):
        """The values' bias is added after the attention, so that padding is zeros and needs no product."""

        def __init__(self, width: int, grid: Grid, is_shifted: bool) -> None:
            super().__init__()
            heads, window = width // _HEAD_WIDTH, (min(grid[0], spec.window), min(grid[1], spec.window))
            shift = tuple(spec.window // 2 if is_shifted and side > spec.window else 0 for side in grid)
            self.space, self.attend = layers.space(), layers.shared(Windows, heads, grid, window, shift)
            self.query, self.mix = (layers.dense(width, width, _STD) for _ in range(2))
            self.key, self.value = (layers.dense(width, width, _STD, bias=False) for _ in range(2))
            self.positions, self.bias = Positions(heads, window), Parameter(np.zeros(width, np.float32))

        def construct(self, rows: Tensor) -> Tensor:
            attended = self.attend(self.query(rows), self.key(rows), self.value(rows), self.positions())
            return self.mix(self.space.shift(attended, self.bias))

    return Attention


def _network(spec: Swin, config: Config, layers: Any) -> Any:
    from mindspore import Tensor, nn

    from mindreid.layers.regroup import PADDING, Regroup
    from mindreid.layers.units import draw_columns

    attention = _attention_class(spec, layers)
    chances = np.linspace(0, config.model.drop_path, sum(spec.depths)).tolist()

    class Stem(nn.Cell):
        def __init__(self) -> None:
            super().__init__()
            self.space, self.conv = layers.space(), layers.conv(3, spec.width, _PATCH, _PATCH)
            self.norm = layers.layer_norm(spec.width, _EPSILON)

        def construct(self, x: Tensor) -> Tensor:
            return self.norm(self.space.rows(self.conv(x)))

    class PatchMerging(nn.Cell):
        def __init__(self, width: int, grid: Grid) -> None:
            super().__init__()
            corners = _in_windows(np.arange(math.prod(grid)).reshape(grid), (2, 2), PADDING)
            self.merge, self.width = Regroup(corners[:, [0, 2, 1, 3]], math.prod(grid), width), 4 * width
            self.norm = layers.layer_norm(4 * width, _EPSILON)
            self.reduction = layers.dense(4 * width, 2 * width, _STD, bias=False)

        def construct(self, rows: Tensor) -> Tensor:
            return self.reduction(self.norm(self.merge(rows).reshape(-1, self.width))).float()

    class Block(nn.Cell):
        def __init__(self, width: int, grid: Grid, is_shifted: bool, drop_chance: float) -> None:
            super().__init__()
            self.norm1, self.norm2 = (layers.layer_norm(width, _EPSILON) for _ in range(2))
            self.attention, self.drop_path = attention(width, grid, is_shifted), layers.drop_path(drop_chance)
            self.expand, self.gelu = layers.dense(width, 4 * width, _STD), layers.gelu()
            self.contract = layers.dense(4 * width, width, _STD)

        def construct(self, rows: Tensor, draws: tuple[Tensor | None, ...]) -> Tensor:
            rows = rows + self.drop_path(self.attention(self.norm1(rows)), draws[0])
            return rows + self.drop_path(self.contract(self.gelu(self.expand(self.norm2(rows)))), draws[1])

    class Stage(nn.Cell):
        def __init__(self, stage: int) -> None:
            super().__init__()
            width, grid, self.first = spec.width << stage, spec.grid(config, stage), sum(spec.depths[:stage])
            self.downsample = (
                PatchMerging(width // 2, spec.grid(config, stage - 1)) if stage else nn.Identity()
            )
            own = enumerate(chances[self.first : self.first + spec.depths[stage]])
            self.blocks = nn.CellList([Block(width, grid, index % 2 == 1, chance) for index, chance in own])

        def construct(self, rows: Tensor, draws: tuple[Tensor | None, ...]) -> Tensor:
            rows = self.downsample(rows)
            for index in range(len(self.blocks)):
                first = 2 * (self.first + index)
                rows = self.blocks[index](rows, draws[first : first + 2])
            return rows

    class Network(nn.Cell):
        """`draws` has two numbers for each image and block, for stochastic depth."""

        def __init__(self) -> None:
            super().__init__()
            last, self.space, self.depth = len(spec.depths) - 1, layers.space(), sum(spec.depths)
            self.channels, self.grid = spec.width << last, spec.grid(config, last)
            self.stem, self.levels = Stem(), nn.CellList([Stage(stage) for stage in range(last + 1)])
            self.norm = layers.layer_norm(self.channels, _EPSILON)

        def stages(self) -> list[list[nn.Cell]]:
            *early, last = self.levels
            return [[self.stem], *([stage] for stage in early), [last, self.norm]]

        def construct(self, x: Tensor, draws: Tensor | None = None) -> Tensor:
            rows, columns = self.stem(x), draw_columns(draws, 2 * self.depth)
            for stage in self.levels:
                rows = stage(rows, columns)
            return self.space.from_rows(self.norm(rows), self.grid)

    return Network()
