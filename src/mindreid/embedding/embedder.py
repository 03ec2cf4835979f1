"""An `Embedder` embeds images with a trained model, in whichever format that is stored."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from mindreid.config import Config
from mindreid.data.images import Crop, ImageSource, load_image
from mindreid.data.prefetch import prefetch
from mindreid.data.samples import MODALITIES
from mindreid.device.ranks import ALONE, Ranks, under_msrun
from mindreid.embedding.graphs import ExportedGraph, Graph, OnnxRuntime
from mindreid.embedding.sources import read_any_model
from mindreid.errors import UserError
from mindreid.storage.any_model import Model, ModelPath
from mindreid.storage.exported import ExportedModel
from mindreid.storage.model import SavedModel

Modality = str | Sequence[str] | None


def is_onnx(model: Model) -> bool:
    return isinstance(model, ExportedModel) and model.signature.file_format == "ONNX"


def open_graph(model: Model, config: Config | None = None) -> Graph:
    if isinstance(model, ExportedModel) and is_onnx(model):
        return ExportedGraph(OnnxRuntime(model.path), model.signature)

    from mindreid.device.session import complete_setup
    from mindreid.embedding.checkpoint import CheckpointGraph
    from mindreid.embedding.mindir import open_mindir

    complete_setup()
    if isinstance(model, SavedModel):
        return CheckpointGraph(model, config)
    return ExportedGraph(open_mindir(model.path), model.signature)


def _is_infrared(modality: Modality, count: int) -> np.ndarray:
    names = [modality or ""] * count if modality is None or isinstance(modality, str) else list(modality)
    if len(names) != count:
        raise UserError(f"There are {count:,} images but {len(names):,} modalities.")
    if unknown := sorted(set(names) - set(MODALITIES)):
        given = f"'{unknown[-1]}' is neither" if unknown[-1] else "Give the modality of every image"
        raise UserError(f"This model has a stem for 'visible' and one for 'infrared' images. {given}.")
    return np.array([name == "infrared" for name in names], np.uint8)


def _padded(rows: np.ndarray, size: int) -> np.ndarray:
    return np.pad(rows, [(0, size - len(rows))] + [(0, 0)] * (rows.ndim - 1))


class Embedder:
    """Turns paths, Pillow images or uint8 RGB arrays of any size into float32 [N, D] rows of unit length.

    A checkpoint or a MindIR runs on MindSpore's current device, and an ONNX file on the CPU.
    `modality` is "visible" or "infrared", or one of them for each image. Only a model with a stem for each
    needs it. `flip` averages each embedding with that of the mirrored image.
    """

    def __init__(self, model: Model, config: Config | None = None, ranks: Ranks = ALONE) -> None:
        self.model, self.card, self.ranks = model, model.card, ranks
        self.path: Path | None = None  # the file that `load` read
        self.config, self.step = config or self.card.config, self.card.step
        size = self.card.config.data.image_size
        if isinstance(model, ExportedModel) and self.config.data.image_size != size:
            raise UserError(f"{model.path} takes only data.image_size={list(size)}. Use the checkpoint.")
        self._graph = open_graph(model, config)
        self.dimensions: int = self._graph.dimensions

    @classmethod
    def load(cls, run_or_file: ModelPath) -> "Embedder":
        """Opens a run's folder, a checkpoint, a MindIR, an ONNX file or a pretrained backbone's name."""
        path, model = read_any_model(run_or_file)
        embedder = cls(model)
        embedder.path = path and path.absolute()
        return embedder

    def load_weights(self, model: SavedModel) -> None:
        """Changes a checkpoint's embedder to another checkpoint of the same run, without compiling again."""
        from mindreid.embedding.checkpoint import CheckpointGraph

        if not isinstance(self._graph, CheckpointGraph):
            raise UserError("An exported model cannot take other weights. Use the checkpoint.")
        self._graph.load_weights(model)
        self.model, self.card, self.step, self.path = model, model.card, model.step, None

    def _embed(self, pixels: np.ndarray, others: list[np.ndarray], flip: bool) -> np.ndarray:
        vectors = self._graph(pixels, *others)
        if flip:
            vectors = vectors + self._graph(np.ascontiguousarray(pixels[:, :, ::-1]), *others)
            vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vectors

    def batches(
        self, images: Sequence[ImageSource], modality: Modality = None, flip: bool = False
    ) -> Iterator[np.ndarray]:
        """Yields the embeddings, a batch at a time."""
        data, sizes = self.config.data, self._graph.batch_sizes
        others = [_is_infrared(modality, len(images))] if self.card.config.model.modality_stems else []
        size = next((size for size in sizes if size >= len(images)), sizes[-1])

        def load(first: int) -> np.ndarray:
            return np.stack([load_image(image, data) for image in images[first : first + size]])

        firsts = range(0, len(images), size)
        loaded = prefetch(load, firsts, data.workers if len(firsts) > 1 else 0)
        for first, pixels in zip(firsts, loaded, strict=True):
            rest = [_padded(values[first : first + size], size) for values in others]
            yield self._embed(_padded(pixels, size), rest, flip)[: len(pixels)]

    def __call__(
        self, images: Iterable[ImageSource] | ImageSource, modality: Modality = None, flip: bool = False
    ) -> np.ndarray:
        one_array = (
            isinstance(images, np.ndarray) and images.ndim < 4 and images.dtype.kind in "uifb" and images.size
        )
        is_one = one_array or isinstance(images, str | os.PathLike | Crop | Image.Image)
        listed: list[ImageSource] = [images] if is_one else list(images)  # type: ignore[list-item, arg-type]
        nothing = np.empty((0, self.dimensions), np.float32)
        return np.concatenate([nothing, *self.batches(listed, modality, flip)])


def open_embedder(
    model: Model | ModelPath,
    config: Config | None = None,
    device_target: str | None = None,
    device_id: int | None = None,
) -> Embedder:
    """Opens a model, and starts the device and the ranks where the file or the launch needs it."""
    model = model if isinstance(model, Model) else read_any_model(model)[1]
    if is_onnx(model):
        if device_target not in (None, "CPU"):
            raise UserError(
                f"An ONNX file runs on the CPU. On {device_target}, use a MindIR or a checkpoint."
            )
        if not under_msrun():  # else ranks wait to connect
            return Embedder(model, config)

    from mindreid.device.session import start_device

    return Embedder(model, config, start_device(config or Config(), device_target, device_id).ranks)
