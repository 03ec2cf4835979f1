"""Makes an ordinary MindSpore Cell into a backbone, with all that the built-in ones have."""

from collections.abc import Callable
from functools import partial

import mindspore as ms
import numpy as np
from mindspore import Tensor, mint, nn, ops

from mindreid.config import Config
from mindreid.errors import UserError
from mindreid.layers import Layers
from mindreid.layers.norm import EPSILON, MOMENTUM, MomentNorm, Norm, Normalise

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


class _AnyNorm(MomentNorm):
    """BatchNorm with any epsilon and momentum, over any number of axes."""

    def construct(self, x: Tensor) -> Tensor:
        maps = x if x.ndim == 4 else x.reshape(-1, x.shape[1], x.shape[2] if x.ndim == 3 else 1, 1)
        y = self.normalise_and_track(maps) if self.training else self.normalise_by_history(maps)
        return y if x.ndim == 4 else y.reshape((-1,) + x.shape[1:])  # noqa: RUF005


def _own_norm(stock: nn.Cell, layers: Layers) -> Norm:
    """Our BatchNorm spans the ranks, and a skipped step restores its statistics. The parameters stay."""
    channels, momentum = stock.num_features, stock.momentum  # the Cell stores the weight of the newest batch
    if isinstance(stock, nn.BatchNorm2d) and np.allclose((stock.eps, momentum), (EPSILON, MOMENTUM), atol=0):
        norm = layers.batch_norm(channels, layers.ranks)
    else:
        norm = _AnyNorm(channels, Normalise(layers.ranks, stock.eps, momentum))
        norm.by_history = ops.BatchNorm(is_training=False, epsilon=stock.eps)
    for name in ("gamma", "beta", "moving_mean", "moving_variance"):
        setattr(norm, name, getattr(stock, name))
    return norm


def _replace_norms(network: nn.Cell, layers: Layers, backbone: str) -> None:
    replacements: dict[int, Norm] = {}  # one Cell may be used in several places
    for path, cell in list(network.cells_and_names()):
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
    ms.set_seed(int(rng.integers(1, 2**31 - 1)))
    if not isinstance(network := make(), nn.Cell):
        raise UserError(f"{what} must return a MindSpore Cell, not {type(network).__name__}.")
    network.init_parameters_data()
    return network


def plain_backbone(make: Callable[[], nn.Cell], config: Config, layers: Layers) -> tuple[nn.Cell, int]:
    """Returns the Cell and the channels of its feature map. The `layers` must be native."""
    name = config.model.backbone
    seeded = partial(seeded_cell, make, layers.rng, f"The backbone {name}")
    channels = _channels(seeded(), config)  # on a copy, so that the real one is compiled only in its place
    network = seeded()
    _replace_norms(network, layers, name)
    if layers.precision != ms.float32:
        network.to_float(layers.precision)
        for _, cell in network.cells_and_names():
            if isinstance(cell, _IN_FLOAT32):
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
