"""ConvNeXt (Liu et al., 2022). Between its convolutions, pixels are float32 rows [N * H * W, C]."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mindreid.config import Config
from mindreid.config.model import ModelConfig
from mindreid.models.weight_names import NORM_RULES, renamed, without
from mindreid.registry import BACKBONES, BackboneSpec, Pretrained
from mindreid.storage.tensors import Arrays

_PATCH, _FILTER, _STD, _EPSILON = 4, 7, 0.02, 1e-6
_BYTES = 72  # measured, for a pixel, channel and block
_RULES = (  # timm
    (r"^stem\.0", "stem.conv"),
    (r"^stem\.1", "stem.norm"),
    (r"downsample\.0", "downsample.norm"),
    (r"downsample\.1", "downsample.conv"),
    (r"conv_dw", "depthwise"),
    (r"mlp\.fc1", "expand"),
    (r"mlp\.fc2", "contract"),
    (r"^head\.norm", "norm"),
    (r"^stages", "levels"),
)


@dataclass(frozen=True, kw_only=True)
class ConvNeXt(BackboneSpec):
    width: int  # of the first stage. Each later one doubles it
    depths: tuple[int, ...]
    first_scale: float = 1e-6  # of each block's branch, from random weights
    keys: tuple[str, ...] = ("drop_path", "pool", "parts")
    is_large: bool = True

    def build(self, config: Config, layers: Any) -> Any:
        return _network(self, config, layers)

    def grid(self, config: Config, stage: int) -> tuple[int, int]:
        down, across = (side // _PATCH >> stage for side in config.data.image_size)
        return down, across

    def check(self, config: Config) -> None:
        if min(config.data.image_size) < (least := _PATCH << len(self.depths) - 1):
            raise ValueError(f"This backbone needs a data.image_size of at least {least} a side.")

    def stage_count(self) -> int:
        return 1 + len(self.depths)

    def draws(self, model: ModelConfig) -> int:
        return sum(self.depths) if model.drop_path else 0

    def image_bytes(self, config: Config) -> float:
        height, width = self.grid(config, 0)
        blocks = [depth / 2**stage for stage, depth in enumerate(self.depths)]
        trained = sum(blocks[max(config.finetune.freeze_stages - 1, 0) :])
        return _BYTES * height * width * self.width * max(trained, 1)

    def convert(self, weights: Arrays, model: ModelConfig) -> Arrays:
        return renamed(without(weights, r"^head\.fc\."), [*_RULES, *NORM_RULES])


def _size(name: str, width: int, third_depth: int) -> ConvNeXt:
    weights = (Pretrained(f"timm/convnext_{name}.fb_in22k"),)
    return ConvNeXt(width=width, depths=(3, 3, third_depth, 3), weights=weights)


BACKBONES.add_built_in(
    {
        "convnext_trial": ConvNeXt(width=48, depths=(1, 2), first_scale=1, is_large=False),
        "convnext_tiny": _size("tiny", 96, 9),
        "convnext_small": _size("small", 96, 27),
        "convnext_base": _size("base", 128, 27),
        "convnext_large": _size("large", 192, 27),
    }
)


def _network(spec: ConvNeXt, config: Config, layers: Any) -> Any:
    import mindspore as ms
    from mindspore import Parameter, Tensor, nn, ops

    from mindreid.layers.norm import Affine
    from mindreid.layers.units import draw_columns

    chances = np.linspace(0, config.model.drop_path, sum(spec.depths)).tolist()

    class Stem(nn.Cell):
        def __init__(self) -> None:
            super().__init__()
            self.space, self.conv = layers.space(), layers.conv(3, spec.width, _PATCH, _PATCH)
            self.norm = layers.layer_norm(spec.width, _EPSILON)

        def construct(self, x: Tensor) -> Tensor:
            return self.norm(self.space.rows(self.conv(x)))

    class Downsample(nn.Cell):
        def __init__(self, width: int, grid: tuple[int, int]) -> None:
            super().__init__()
            self.space, self.grid = layers.space(), grid
            self.norm, self.conv = layers.layer_norm(width, _EPSILON), layers.conv(width, 2 * width, 2, 2)

        def construct(self, rows: Tensor) -> Tensor:
            return self.space.rows(self.conv(self.space.from_rows(self.norm(rows), self.grid)))

    class Block(nn.Cell):
        def __init__(self, width: int, grid: tuple[int, int], drop_chance: float) -> None:
            super().__init__()
            self.space, self.grid, self.drop_path = layers.space(), grid, layers.drop_path(drop_chance)
            self.depthwise, self.norm = layers.depthwise(width, _FILTER), layers.layer_norm(width, _EPSILON)
            self.expand, self.gelu = layers.dense(width, 4 * width, _STD), layers.gelu()
            self.contract = layers.dense(4 * width, width, _STD)
            self.gamma = Parameter(np.full(width, spec.first_scale, np.float32))

        def construct(self, rows: Tensor, draws: Tensor | None) -> Tensor:
            mixed = self.space.rows(self.depthwise(self.space.from_rows(rows, self.grid)))
            widened = self.gelu(self.expand(self.norm(mixed)))
            return rows + self.drop_path(self.contract(widened, self.gamma), draws)

    class Stage(nn.Cell):
        def __init__(self, stage: int) -> None:
            super().__init__()
            width, grid, self.first = spec.width << stage, spec.grid(config, stage), sum(spec.depths[:stage])
            self.downsample = Downsample(width // 2, spec.grid(config, stage - 1)) if stage else nn.Identity()
            own = chances[self.first : self.first + spec.depths[stage]]
            self.blocks = nn.CellList([Block(width, grid, chance) for chance in own])

        def construct(self, rows: Tensor, draws: tuple[Tensor | None, ...]) -> Tensor:
            rows = self.downsample(rows)
            for index in range(len(self.blocks)):
                rows = self.blocks[index](rows, draws[self.first + index])
            return rows

    class PooledNorm(Affine):
        """ConvNeXt ends with average pooling and then LayerNorm.

        This layer scales and shifts the whole map as that LayerNorm would its average. So average pooling
        gives the published features, and any other pooling still has a map.
        """

        def __init__(self, width: int) -> None:
            super().__init__(width)
            self.space = layers.space()

        def construct(self, x: Tensor) -> Tensor:
            space, x = self.space, ops.cast(x, ms.float32)
            pooled = space.mean(x)
            centre = ops.mean(pooled, 1, True)
            scale = ops.rsqrt(ops.mean(ops.square(pooled - centre), 1, True) + _EPSILON) * self.gamma
            return x * space.spread(scale, x) + space.spread(self.beta - centre * scale, x)

    class Network(nn.Cell):
        """`draws` has a number for each image and block, for stochastic depth."""

        def __init__(self) -> None:
            super().__init__()
            last, self.space, self.depth = len(spec.depths) - 1, layers.space(), sum(spec.depths)
            self.channels, self.grid = spec.width << last, spec.grid(config, last)
            self.stem, self.levels = Stem(), nn.CellList([Stage(stage) for stage in range(last + 1)])
            self.norm = PooledNorm(self.channels)

        def stages(self) -> list[list[nn.Cell]]:
            *early, last = self.levels
            return [[self.stem], *([stage] for stage in early), [last, self.norm]]

        def construct(self, x: Tensor, draws: Tensor | None = None) -> Tensor:
            rows, columns = self.stem(x), draw_columns(draws, self.depth)
            for stage in self.levels:
                rows = stage(rows, columns)
            return self.norm(self.space.from_rows(rows, self.grid))

    return Network()
