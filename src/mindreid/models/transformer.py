"""The Vision Transformer (Dosovitskiy et al., 2021). Tokens are float32 rows [N * T, D]."""

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from mindreid.config.model import TRANSFORMERS, ModelConfig, Transformer
from mindreid.layers import Layers

_STD = 0.02

_reshape = ops.Reshape()


class Tokens(nn.Cell):
    """The class token, then the patches, each with its position."""

    def __init__(self, layers: Layers, shape: Transformer, stride: int, grid: tuple[int, int]) -> None:
        super().__init__()
        self.space, self.width, self.count = layers.space(), shape.width, 1 + grid[0] * grid[1]
        self.patches = layers.conv(3, shape.width, shape.patch, stride)
        self.class_token = Parameter(layers.normal(_STD, shape.width))
        self.class_position = Parameter(layers.normal(_STD, shape.width))
        self.positions = Parameter(layers.normal(_STD, *grid, shape.width))
        self.make_room = ops.Pad(((0, 0), (1, 0), (0, 0)))

    def construct(self, x: Tensor) -> Tensor:
        tokens = self.make_room(ops.cast(self.space.tokens(self.patches(x)), ms.float32))
        offsets = ops.cat((self.class_token + self.class_position, _reshape(self.positions, (-1,))))
        placed = self.space.shift(_reshape(tokens, (-1, self.count * self.width)), offsets)
        return _reshape(placed, (-1, self.width))


class Block(nn.Cell):
    def __init__(self, layers: Layers, shape: Transformer, tokens: int, drop_chance: float) -> None:
        super().__init__()
        width, self.space, self.drop_chance = shape.width, layers.space(), drop_chance
        self.attend, self.gelu = layers.attention(tokens, shape.heads, width), layers.gelu()
        self.norm1, self.norm2 = (layers.layer_norm(width, shape.epsilon) for _ in range(2))
        self.query, self.key, self.value, self.mix = (layers.dense(width, width, _STD) for _ in range(4))
        self.expand, self.contract = (
            layers.dense(width, 4 * width, _STD),
            layers.dense(4 * width, width, _STD),
        )
        self.scale1, self.scale2 = (
            Parameter(np.ones(width, np.float32)) if shape.layer_scale else None for _ in range(2)
        )

    def unless_dropped(self, branch: Tensor, draws: Tensor | None) -> Tensor:
        branch = ops.cast(branch, ms.float32)
        if draws is None or not self.training or self.drop_chance == 0:
            return branch
        kept = ops.cast(draws >= self.drop_chance, ms.float32)
        return self.space.scale_images(branch, kept * (1 / (1 - self.drop_chance)))

    def construct(self, rows: Tensor, draws: tuple[Tensor | None, ...]) -> Tensor:
        normalised = self.norm1(rows)
        attended = self.attend(self.query(normalised), self.key(normalised), self.value(normalised))
        rows = rows + self.unless_dropped(self.mix(attended, self.scale1), draws[0])
        widened = self.gelu(self.expand(self.norm2(rows)))
        return rows + self.unless_dropped(self.contract(widened, self.scale2), draws[1])


class VisionTransformer(nn.Cell):
    """Returns the class token. `draws` has two numbers an image and block, for stochastic depth."""

    def __init__(self, layers: Layers, model: ModelConfig, image_size: tuple[int, int]) -> None:
        super().__init__()
        shape = TRANSFORMERS[model.backbone]
        self.channels, self.depth = shape.width, shape.depth
        self.tokens = Tokens(layers, shape, model.patch_stride or shape.patch, model.patch_grid(image_size))
        chances = np.linspace(0, model.drop_path, shape.depth).tolist()
        self.blocks = nn.CellList([Block(layers, shape, self.tokens.count, chance) for chance in chances])
        self.norm = layers.layer_norm(shape.width, shape.epsilon)

    def stages(self) -> list[list[nn.Cell]]:
        *early, last = self.blocks
        return [[self.tokens], *([block] for block in early), [last, self.norm]]

    def construct(self, x: Tensor, draws: Tensor | None = None) -> Tensor:
        columns = (None,) * (2 * self.depth) if draws is None else ops.Split(1, 2 * self.depth)(draws)
        rows = self.tokens(x)
        for index in range(self.depth):
            rows = self.blocks[index](rows, columns[2 * index : 2 * index + 2])
        images = _reshape(rows, (-1, self.tokens.count * self.channels))
        return self.norm(self.tokens.space.narrow(images, 1, 0, self.channels))
