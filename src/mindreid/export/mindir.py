"""A network is compiled to MindIR, from which the ONNX file is made too."""

from collections.abc import Sequence

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from mindreid.files import scratch_mindir
from mindreid.layers import NativeLayers
from mindreid.models.encoder import embedding_cell
from mindreid.storage.exported import InputFormat
from mindreid.storage.model import SavedModel


class ChannelsFirstInput(nn.Cell):
    def __init__(self, embedding: nn.Cell) -> None:
        super().__init__(auto_prefix=False)
        self.embedding = embedding

    def construct(self, images: Tensor, *others: Tensor) -> Tensor:
        return self.embedding(ops.transpose(images, (0, 2, 3, 1)), *others)


def compile_to_mindir(cell: nn.Cell, examples: Sequence[np.ndarray], batch_size: int | None) -> bytes:
    """The inputs have the types and shapes of `examples`, but for the batch, which None leaves free."""
    inputs = [
        Tensor(np.zeros((batch_size, *example.shape[1:]), example.dtype))
        if batch_size
        else Tensor(shape=[None, *example.shape[1:]], dtype=Tensor(example).dtype)
        for example in examples
    ]
    with scratch_mindir() as path:
        ms.export(cell, *inputs, file_name=str(path), file_format="MINDIR")
        return path.read_bytes()


def deployed_cell(model: SavedModel, input_format: InputFormat) -> tuple[nn.Cell, int]:
    """This returns the network, and the length of its embeddings."""
    cell = embedding_cell(model.weights, model.config, NativeLayers())
    return cell if input_format == "uint8_nhwc" else ChannelsFirstInput(cell), cell.encoder.width
