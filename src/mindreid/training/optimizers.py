"""Optimisers over groups of parameters, which read their learning rate from a table on the device.

MindSpore's own cannot share state between a frozen and a thawed phase, and its AdamW is not on CPU.
"""

from collections.abc import Sequence

import numpy as np
from mindspore import Parameter, ParameterTuple, Tensor, nn, ops

from mindreid.config.schema import OptimizerConfig

_add, _assign, _multiply = ops.Add(), ops.Assign(), ops.Mul()
_each, _partial = ops.Map(), ops.Partial()
_BETA1, _BETA2, _EPSILON = (0.9, 0.999, 1e-8)


def _state(name: str, value: np.ndarray) -> Parameter:
    return Parameter(Tensor(value), name, requires_grad=False)


class Clock(nn.Cell):
    """Counts the steps that were not skipped, and returns each one's learning rate."""

    def __init__(self, rates: np.ndarray) -> None:
        super().__init__(auto_prefix=False)
        self.rates, self.global_step = (
            _state("learning_rate", rates),
            _state("global_step", np.zeros(1, np.int32)),
        )

    def construct(self) -> Tensor:
        rate = ops.gather(self.rates, self.global_step, 0).reshape(())
        _assign(self.global_step, self.global_step + 1)
        return rate


class Group(nn.Cell):
    """Parameters that share a factor on the learning rate and a weight decay. A `name` prefixes its state."""

    def __init__(self, parameters: Sequence[Parameter], lr_factor: float, decay: float) -> None:
        super().__init__(auto_prefix=False)
        self.parameters, self.lr_factor, self.decay = (
            ParameterTuple(parameters),
            float(lr_factor),
            float(decay),
        )


def _shrink(kept: Tensor, weight: Tensor) -> Tensor:
    return _assign(weight, _multiply(weight, kept))


def _pull(decay: Tensor, weight: Tensor, gradient: Tensor) -> Tensor:
    return _add(gradient, _multiply(weight, decay))


class AdamGroup(Group):
    """With L2 decay, or decoupled as in AdamW."""

    def __init__(
        self, parameters: Sequence[Parameter], lr_factor: float, decay: float, decoupled: bool, name: str
    ) -> None:
        super().__init__(parameters, lr_factor, decay)
        self.decoupled, self.pull, self.adam = decoupled, Tensor(np.float32(decay)), ops.Adam()
        self.moment1, self.moment2 = (self.parameters.clone(kind, "zeros") for kind in ("moment1", "moment2"))
        self.beta1_power, self.beta2_power = (
            _state(f"{name}beta{number}_power", np.ones((), np.float32)) for number in (1, 2)
        )
        self.constants = tuple(Tensor(np.float32(value)) for value in (_BETA1, _BETA2, _EPSILON))

    def update(
        self, shared: tuple[Tensor, ...], weight: Tensor, moment1: Tensor, moment2: Tensor, gradient: Tensor
    ) -> Tensor:
        power1, power2, rate, beta1, beta2, epsilon = shared
        return self.adam(weight, moment1, moment2, power1, power2, rate, beta1, beta2, epsilon, gradient)

    def construct(self, gradients: tuple[Tensor, ...], rate: Tensor) -> Tensor:
        rate = rate * self.lr_factor
        powers = self.beta1_power * self.constants[0], self.beta2_power * self.constants[1]
        _assign(self.beta1_power, powers[0])
        _assign(self.beta2_power, powers[1])
        if self.decay and self.decoupled:
            _each(_partial(_shrink, 1 - rate * self.decay), self.parameters)
        elif self.decay:
            gradients = _each(_partial(_pull, self.pull), self.parameters, gradients)
        shared = powers + (rate,) + self.constants  # noqa: RUF005
        _each(_partial(self.update, shared), self.parameters, self.moment1, self.moment2, gradients)
        return rate


class MomentumGroup(Group):
    def __init__(
        self, parameters: Sequence[Parameter], lr_factor: float, decay: float, momentum: float, name: str
    ) -> None:
        super().__init__(parameters, lr_factor, decay)
        self.sgd, self.momentum = (
            ops.SGD(weight_decay=self.decay),
            _state(f"{name}momentum", np.array(momentum, np.float32)),
        )
        self.accum, self.stat = self.parameters.clone("accum", "zeros"), self.parameters.clone("stat", "ones")

    def update(self, rate: Tensor, weight: Tensor, accum: Tensor, stat: Tensor, gradient: Tensor) -> Tensor:
        return self.sgd(weight, gradient, rate, accum, self.momentum, stat)

    def construct(self, gradients: tuple[Tensor, ...], rate: Tensor) -> Tensor:
        _each(_partial(self.update, rate * self.lr_factor), self.parameters, self.accum, self.stat, gradients)
        return rate


class FixedRateGroup(Group):
    """Plain SGD at `lr_factor` itself, whatever the schedule."""

    def construct(self, gradients: tuple[Tensor, ...], rate: Tensor) -> Tensor:
        for index in range(len(gradients)):
            _assign(self.parameters[index], self.parameters[index] - gradients[index] * self.lr_factor)
        return rate


def make_group(
    settings: OptimizerConfig,
    parameters: Sequence[Parameter],
    lr_factor: float = 1,
    decay_factor: float = 1,
    name: str = "",
) -> Group:
    decay = settings.weight_decay * decay_factor
    if settings.name == "sgd":
        return MomentumGroup(parameters, lr_factor, decay, settings.momentum, name)
    return AdamGroup(parameters, lr_factor, decay, settings.name == "adamw", name)


class Optimizer(nn.Cell):
    def __init__(self, groups: Sequence[Group], clock: Clock) -> None:
        super().__init__(auto_prefix=False)
        self.groups, self.clock = nn.CellList(list(groups), auto_prefix=False), clock
        self.parameters = ParameterTuple([parameter for group in groups for parameter in group.parameters])
        self.ends = tuple(np.cumsum([0, *(len(group.parameters) for group in groups)]).tolist())

    def construct(self, gradients: tuple[Tensor, ...]) -> Tensor:
        rate = self.clock()
        for index in range(len(self.groups)):
            self.groups[index](gradients[self.ends[index] : self.ends[index + 1]], rate)
        return rate
