"""A MindIR or an ONNX file carries its model card as text.

Both formats are one protocol buffer with the graph in field 7 and text entries in field 14 (`user_info`,
`metadata_props`). So a message of those two fields reads and rewrites either, without MindSpore or onnx.
"""

import base64
import hashlib
import json
import logging
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mindreid.files import replacing
from mindreid.storage.card import PERCEPTUAL_HASH_BYTES, ModelCard, Threshold, stored_config
from mindreid.storage.migrations import EXPORT_FORMAT
from mindreid.storage.tensors import DamagedFile

log = logging.getLogger(__name__)

FileFormat = Literal["MINDIR", "ONNX"]
InputFormat = Literal["uint8_nhwc", "float32_nchw"]

_KEY = "mindreid"


@dataclass(frozen=True)
class Signature:
    """A signature says how the graph is called. Pixels are RGB from 0 to 255 in either input format."""

    file_format: FileFormat
    input_format: InputFormat
    batch_size: int | None  # None for any
    dimensions: int


def arrange(pixels: np.ndarray, input_format: InputFormat) -> np.ndarray:
    """Turns uint8 NHWC pixels into a graph's first input."""
    if input_format == "uint8_nhwc":
        return pixels
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32)


@cache
def _envelope() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="envelope.proto")
    entry, envelope = file.message_type.add(name="Entry"), file.message_type.add(name="Envelope")
    entry.field.add(name="key", number=1, type=field.TYPE_STRING)
    entry.field.add(name="value", number=2, type=field.TYPE_STRING)
    envelope.field.add(name="graph", number=7, type=field.TYPE_BYTES)
    envelope.field.add(name="entries", number=14, type_name="Entry", label=field.LABEL_REPEATED)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Envelope"))


def _digest(graph: bytes) -> str:
    return hashlib.sha256(graph).hexdigest()[:32]


@dataclass(frozen=True)
class ExportedModel:
    path: Path
    card: ModelCard
    signature: Signature

    @classmethod
    def read(cls, path: Path) -> "ExportedModel":
        """A graph that another tool has changed since, as by quantising it, counts as another model."""
        from google.protobuf.message import DecodeError

        try:
            file = _envelope().FromString(path.read_bytes())
            header = json.loads({entry.key: entry.value for entry in file.entries}[_KEY])
            EXPORT_FORMAT.refuse_newer(path, header)
            hashes = base64.b64decode(header.get("perceptual_hashes", ""))
            card = ModelCard(
                stored_config(header["recipe"], path),
                header["identities"],
                header["step"],
                np.frombuffer(base64.b64decode(header["pictures"]), "<i8"),
                header["fingerprint"],
                header["threshold"] and Threshold(**header["threshold"]),
                header["name_salt"],
                np.frombuffer(hashes, np.uint8).reshape(-1, PERCEPTUAL_HASH_BYTES),
                tuple(header.get("withheld", ())),
            )
            signature, written = Signature(**header["signature"]), header["graph_digest"]
        except (DecodeError, KeyError, TypeError, ValueError):
            raise DamagedFile(
                f"{path} is damaged, or is not a mindreid checkpoint or export. "
                "An export from mindreid 0.1 does not describe itself: export it again. "
                "A PyTorch file needs `mindreid import` first."
            ) from None
        if (digest := _digest(file.graph)) != written:
            log.warning("WARNING: %s has changed since it was exported, so it counts as another model.", path)
            card = replace(card, fingerprint=digest, threshold=None)
        return cls(path, card, signature)

    def write(self, serialized: bytes) -> None:
        """Writes the MindIR or ONNX model `serialized` with this card in it."""
        file, card = _envelope().FromString(serialized), self.card
        header = {
            **EXPORT_FORMAT.stamp,
            "signature": asdict(self.signature),
            "threshold": card.threshold and asdict(card.threshold),
            "fingerprint": card.fingerprint,
            "graph_digest": _digest(file.graph),
            "step": card.step,
            "recipe": card.config.flat(),
            "withheld": card.withheld,
            "name_salt": card.name_salt,
            "identities": card.identities,
            "pictures": base64.b64encode(card.image_hashes.astype("<i8").tobytes()).decode(),
            "perceptual_hashes": base64.b64encode(card.perceptual_hashes.tobytes()).decode(),
        }
        others = [(entry.key, entry.value) for entry in file.entries if entry.key != _KEY]
        del file.entries[:]
        for key, value in (*others, (_KEY, json.dumps(header))):
            file.entries.add(key=key, value=value)
        with replacing(self.path) as draft:
            draft.write_bytes(file.SerializeToString())
