"""A margin turns a classifier's cosines into logits, as CosFace, ArcFace and Circle loss do."""

import math

from mindspore import Tensor, nn, ops

from mindreid.losses.circle import circle_logits

_KINDS = ("normalised", "cosface", "arcface", "circle")
_LEAST_SQUARED_SINE = 1e-7


class Margin(nn.Cell):
    """Scales cosines [N, C], and handicaps those where `is_target` is 1."""

    def __init__(self, kind: str, scale: float = 30.0, margin: float = 0.35) -> None:
        super().__init__()
        if kind not in _KINDS:
            raise ValueError(f"kind must be one of {_KINDS}, not {kind!r}")
        self.kind, self.scale, self.margin = kind, float(scale), float(margin)
        self.turn = math.cos(margin), math.sin(margin)

    def construct(self, cosine: Tensor, is_target: Tensor) -> Tensor:
        target, other = cosine, cosine
        if self.kind == "cosface":
            target = cosine - self.margin
        elif self.kind == "arcface":  # cos(angle + margin), without an arccosine's infinite slope
            sine = ops.sqrt(ops.maximum(1 - cosine * cosine, _LEAST_SQUARED_SINE))
            target = cosine * self.turn[0] - sine * self.turn[1]
        elif self.kind == "circle":
            target, other = circle_logits(cosine, self.margin)
        return self.scale * (is_target * target + (1 - is_target) * other)
