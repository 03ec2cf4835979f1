"""The functions and the flags accept numbers in these ranges. This module imports nothing heavy."""

from dataclasses import dataclass
from numbers import Integral, Real

from mindreid.errors import UserError


@dataclass(frozen=True)
class Range:
    kind: type[int] | type[float]
    low: float
    high: float
    has_ends: bool = True

    def __contains__(self, value: object) -> bool:
        if isinstance(value, bool) or not isinstance(value, Integral if self.kind is int else Real):
            return False
        return self.low < float(value) < self.high or (self.has_ends and value in (self.low, self.high))

    def __str__(self) -> str:
        low, high = f"{self.low:,}", f"{self.high:,}"
        span = f"from {low} to {high}" if self.has_ends else f"above {low} and below {high}"
        return f"a {'whole ' * (self.kind is int)}number {span}"

    def require(self, name: str, value: object) -> None:
        if value not in self:
            raise UserError(f"{name} must be {self}, and cannot be {value!r}.")


RATE = Range(float, 0, 1, has_ends=False)
SHARE = Range(float, 0, 1)
COSINE = Range(float, -1, 1)
NEIGHBOURS = Range(int, 1, 200)
EXPONENT = Range(float, 0, 100)
TOP = Range(int, 1, 10**6)
EXPORT_BATCH = Range(int, 1, 4096)

FALSE_ALARM_RATE = 0.1  # the default share of strangers that may be given a name
FALSE_MATCH_RATE = 1e-3  # the default share of pairs of different identities that a threshold accepts
DEFAULT_TOP = 10  # images for each query of a search

DEVICE_TARGETS = ("Ascend", "GPU", "CPU")
MODALITIES = ("visible", "infrared")
FILE_FORMATS = ("MINDIR", "ONNX")
INPUT_FORMATS = ("uint8_nhwc", "float32_nchw")
IMPORT_SOURCES = ("torchreid", "fastreid", "bot", "imagenet")


def one_of(name: str, value: str | None, choices: tuple[str, ...]) -> str | None:
    """This returns the choice that `value` names, in any letter case. None stays None."""
    found = next((choice for choice in choices if choice.lower() == str(value).lower()), None)
    if value is not None and found is None:
        raise UserError(f"{name} must be one of {', '.join(choices)}, and cannot be {value!r}.")
    return found
