"""Finds and reads the weights that a run starts from. This does not import MindSpore."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file

from mindreid.errors import UserError
from mindreid.registry import find_weights
from mindreid.storage.model import checkpoint_steps, find_model
from mindreid.storage.tensors import Arrays

_HUB_FILE = "model.safetensors"
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")
_FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".ckpt", ".npz")


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(name, _HUB_FILE)  # an offline cluster should not wait for the network
    try:
        return Path(cached if isinstance(cached, str) else hf_hub_download(name, _HUB_FILE))
    except Exception as error:  # the hub's errors, its HTTP client's and the disk's share no base
        raise UserError(
            f"model.pretrained={name} is not a file, and fetching it from Hugging Face failed "
            f"({type(error).__name__}).\nCheck the name, or download {_HUB_FILE} from "
            f"https://huggingface.co/{name} elsewhere and give its path."
        ) from None


def find_pretrained(source: str) -> Path:
    """Returns the file for a path, a folder, a run or a Hugging Face name."""
    path = Path(source).expanduser()
    if checkpoint_steps(path):
        return find_model(path)[0]
    if (file := path / _HUB_FILE if path.is_dir() else path).is_file():
        return file
    mend = "Give a path, a Hugging Face name or null."
    if (listed := find_weights(f"weights/{path.name}")) and listed[1].to_bring:
        mend = (
            f"Bring {listed[1].to_bring}, and run:\n"
            f"  mindreid import FILE --source imagenet --output_dir {shlex.quote(source)}"
        )
    elif _HUB_NAME.fullmatch(source) and path.suffix not in _FILE_SUFFIXES and not path.exists():
        return _download(source)
    raise UserError(f"model.pretrained: there is no file at {file}. {mend}")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, TypeError) as error:
        raise UserError(
            f"model.pretrained: {path} is not a safetensors file that NumPy can read ({error}). "
            "Convert a PyTorch file with `mindreid import`."
        ) from None


def is_our_model(path: Path) -> bool:
    with _reading(path), safe_open(path, "numpy") as file:
        return "mindreid" in (file.metadata() or {})


def read_foreign(path: Path) -> Arrays:
    with _reading(path):
        return load_file(path)
