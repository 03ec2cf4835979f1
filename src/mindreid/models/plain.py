"""An ordinary MindSpore Cell becomes a backbone here, with mixed precision, SyncBN and stages."""

from collections.abc import Callable
from functools import partial
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, mint, nn, ops

from mindreid.config import Config
from mindreid.errors import UserError
from mindreid.layers import Layers
from mindreid.layers.norm import EPSILON, MOMENTUM, MomentNorm, Norm, Normalise

_LOWEST = -6e4  # within float16's range
_POOLS = (nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveAvgPool2d, nn.AdaptiveMaxPool2d)
_STOCK_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)
_OTHER_BATCH_NORMS = (
    nn.BatchNorm3d,
    nn.SyncBatchNorm,
    mint.nn.BatchNorm1d,
    mint.nn.BatchNorm2d,
    mint.nn.BatchNorm3d,
    mint.nn.SyncBatchNorm,
)
_IN_FLOAT32 = (Norm, *_STOCK_NORMS, nn.LayerNorm, nn.GroupNorm, nn.Softmax)


class _RowNorm(MomentNorm):
    """This is BatchNorm of [N, C] or [N, C, L]."""

    def construct(self, x: Tensor) -> Tensor:
        maps = x.reshape(-1, x.shape[1], x.shape[2] if x.ndim == 3 else 1, 1)
        y = self.normalise_and_track(maps) if self.training else self.normalise_by_history(maps)
        return y.reshape((-1,) + x.shape[1:])  # noqa: RUF005


@ops.constexpr
def _padding(sides: tuple[int, ...], windows: tuple[tuple[int, ...], ...], ceil: bool) -> tuple[Any, Tensor]:
    """Returns the padding of each axis, and a map that is very low in the padding and 0 elsewhere."""
    pads = []
    for side, (size, stride, pad) in zip(sides, windows, strict=True):
        last = (
            (side + 2 * pad - size + (stride - 1) * ceil) // stride * stride
        )  # where the last window starts
        last -= stride * (ceil and last >= side + pad)
        pads.append((pad, max(last + size - side - pad, 0)))
    border = np.pad(np.zeros(sides, np.float32), pads, constant_values=_LOWEST)
    return ((0, 0), (0, 0), *pads), Tensor(border)


class _PaddedMaxPool(nn.Cell):
    """The stock Cell pools in three dimensions, and then loses the shapes that an export needs."""

    def __init__(self, stock: nn.MaxPool2d) -> None:
        super().__init__()
        given = stock.max_pool
        size, stride, pad = (tuple(each[-2:]) for each in (given.ksize, given.strides, given.pads))
        self.windows, self.ceil = tuple(zip(size, stride, pad, strict=True)), bool(given.ceil_mode)
        self.pool = ops.MaxPool(size, stride)

    def construct(self, x: Tensor) -> Tensor:
        pads, border = _padding(x.shape[2:], self.windows, self.ceil)
        return self.pool(ops.Pad(pads)(x) + ops.cast(border, x.dtype))


def _own_norm(stock: nn.Cell, layers: Layers) -> Norm:
    """Our BatchNorm spans the ranks, and a skipped step restores its statistics. The parameters stay."""
    channels, momentum = stock.num_features, stock.momentum  # the Cell stores the weight of the newest batch
    if isinstance(stock, nn.BatchNorm2d) and np.allclose((stock.eps, momentum), (EPSILON, MOMENTUM), atol=0):
        norm = layers.batch_norm(channels, layers.ranks)
    else:
        kind = MomentNorm if isinstance(stock, nn.BatchNorm2d) else _RowNorm
        norm = kind(channels, Normalise(layers.ranks, stock.eps, momentum))
        norm.by_history = ops.BatchNorm(is_training=False, epsilon=stock.eps)
    for name in ("gamma", "beta", "moving_mean", "moving_variance"):
        setattr(norm, name, getattr(stock, name))
    return norm


def _replace_layers(network: nn.Cell, layers: Layers, backbone: str) -> None:
    replacements: dict[int, nn.Cell] = {}  # one Cell may be used in several places
    for path, cell in list(network.cells_and_names()):
        if (
            type(cell) is nn.MaxPool2d
            and cell.use_pad
            and not cell.return_indices
            and max(cell.max_pool.dilation) == 1
        ):
            replacements[id(cell)] = _PaddedMaxPool(cell)
        if not isinstance(cell, _STOCK_NORMS + _OTHER_BATCH_NORMS):
            continue
        is_stock = isinstance(cell, _STOCK_NORMS) and type(cell).construct is nn.BatchNorm2d.construct
        if not (path and is_stock and cell.format == "NCHW" and not cell.use_batch_statistics):
            raise UserError(
                f"The backbone {backbone} has a batch normalisation, '{path}', that mindreid cannot manage. "
                "Use nn.BatchNorm2d or nn.BatchNorm1d, in NCHW and without use_batch_statistics=True."
            )
        if cell.use_batch_statistics is None:  # with False, it never changes its statistics
            replacements[id(cell)] = _own_norm(cell, layers)
    for _, parent in list(network.cells_and_names()):
        for name, child in list(parent._cells.items()):  # the public listing skips a Cell's second use
            if id(child) in replacements:
                parent._cells[name] = replacements[id(child)]
        if isinstance(parent, nn.SequentialCell):
            parent.cell_list = list(parent._cells.values())


def _channels(network: nn.Cell, config: Config) -> int:
    """Runs two blank images through `network`, and measures what comes out."""
    result = network.set_train(False)(Tensor(np.zeros((2, 3, *config.data.image_size), np.float32)))
    if not (isinstance(result, Tensor) and result.ndim == 4 and result.shape[0] == 2):
        found = (
            f"the shape {result.shape} for 2 images" if isinstance(result, Tensor) else type(result).__name__
        )
        raise UserError(
            f"The backbone {config.model.backbone} must return one feature map [N, C, H, W], but returns "
            f"{found}. Features [N, C] can be reshaped to [N, C, 1, 1]."
        )
    return int(result.shape[1])


def seeded_cell(make: Callable[[], nn.Cell], rng: np.random.Generator, what: str) -> nn.Cell:
    """MindSpore's layers draw their first weights from its global seed, and only on first use."""
    users_state = np.random.get_state()
    ms.set_seed(int(rng.integers(1, 2**31 - 1)))
    if not isinstance(network := make(), nn.Cell):
        raise UserError(f"{what} must return a MindSpore Cell, not {type(network).__name__}.")
    network.init_parameters_data()
    np.random.set_state(users_state)  # set_seed reseeds NumPy too
    return network


def plain_backbone(make: Callable[[], nn.Cell], config: Config, layers: Layers) -> tuple[nn.Cell, int]:
    """Returns the Cell and the channels of its feature map. The `layers` must be native."""
    name = config.model.backbone
    seeded = partial(seeded_cell, make, layers.rng, f"The backbone {name}")
    channels = _channels(seeded(), config)  # on a copy, so that the real one is compiled only in its place
    network = seeded()
    _replace_layers(network, layers, name)
    if layers.precision != ms.float32:
        network.to_float(layers.precision)
        for _, cell in network.cells_and_names():
            is_pool = isinstance(cell, (*_POOLS, _PaddedMaxPool))  # MindSpore documents none in bfloat16
            if isinstance(cell, _IN_FLOAT32) or (is_pool and layers.precision == ms.bfloat16):
                cell.to_float(ms.float32)
    return network, channels


def stages_of(network: nn.Cell) -> list[list[nn.Cell]]:
    """Without a `stages` method, each child with weights starts a stage, unless it is a normalisation."""
    if callable(getattr(type(network), "stages", None)):
        return [list(stage) for stage in network.stages()]
    stages: list[list[nn.Cell]] = []
    for child in network.cells():
        if stages and (isinstance(child, _IN_FLOAT32) or not any(True for _ in child.get_parameters())):
            stages[-1].append(child)
        else:
            stages.append([child])
    return stages
