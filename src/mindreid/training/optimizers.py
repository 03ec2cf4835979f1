"""Optimisers over groups of parameters, which read their learning rate from a table on the device.

MindSpore's own cannot share state between a frozen and a thawed phase, and its AdamW is not on CPU.

Each takes an optional `skip` flag. When it is set, the same kernels run with a gradient and a rate of 0 and
with momenta that do not decay, so nothing changes, and the host need not read the flag.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from mindspore import Parameter, ParameterTuple, Tensor, nn, ops

from mindreid.config.schema import OptimizerConfig
from mindreid.device.flat import FlatBuffer
from mindreid.training.buckets import Layout

_add, _assign, _multiply, _select = ops.Add(), ops.Assign(), ops.Mul(), ops.Select()
_each, _partial = ops.Map(), ops.Partial()
_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8


def _state(name: str, value: np.ndarray) -> Parameter:
    return Parameter(Tensor(value), name, requires_grad=False)


def _unless(skip: Tensor | None, idle: Tensor, value: Tensor) -> Tensor:
    return value if skip is None else _select(skip, idle, value)


class Clock(nn.Cell):
    """Counts the steps that were not skipped, and returns each one's learning rate."""

    def __init__(self, rates: np.ndarray) -> None:
        super().__init__(auto_prefix=False)
        self.rates, self.zero = _state("learning_rate", rates), Tensor(np.float32(0))
        self.global_step = _state("global_step", np.zeros(1, np.int32))

    def construct(self, skip: Tensor | None = None) -> Tensor:
        rate = ops.gather(self.rates, self.global_step, 0).reshape(())
        _assign(self.global_step, _unless(skip, self.global_step, self.global_step + 1))
        return _unless(skip, self.zero, rate)


def _shrink(kept: Tensor, weight: Tensor) -> Tensor:
    return _assign(weight, _multiply(weight, kept))


def _pull(decay: Tensor, weight: Tensor, gradient: Tensor) -> Tensor:
    return _add(gradient, _multiply(weight, decay))


class Group(nn.Cell):
    """Parameters that share a factor on the learning rate and a weight decay. A `name` prefixes its state.

    The network reads `parameters`, and the group updates `weights`. They are the same until `flatten`.
    """

    state_names: tuple[str, ...] = ()  # the attributes that hold a tensor for each weight

    def __init__(self, parameters: Sequence[Parameter], lr_factor: float, decay: float) -> None:
        super().__init__(auto_prefix=False)
        self.parameters = self.weights = ParameterTuple(parameters)
        self.lr_factor, self.decay, self.pull = float(lr_factor), float(decay), Tensor(np.float32(decay))
        self.zero, self.one = Tensor(np.float32(0)), Tensor(np.float32(1))
        self.layout: Layout = []
        self.copies = ParameterTuple(())
        self.copied: tuple[int, ...] = ()  # the bucket of each copy

    def flatten(self, layout: Layout, copies: Mapping[str, Parameter]) -> list[FlatBuffer]:
        """The group then takes a gradient for each bucket. `copies` has the half-precision weights."""

        def buffers(members: Sequence[Parameter], buckets: Layout) -> ParameterTuple:
            made.extend(FlatBuffer([members[index] for index in indices]) for indices in buckets)
            return ParameterTuple(buffer.parameter for buffer in made[len(made) - len(buckets) :])

        made: list[FlatBuffer] = []
        self.layout, masters = layout, self.weights
        self.parameters = ParameterTuple(copies.get(master.name, master) for master in masters)
        self.copied = tuple(place for place, bucket in enumerate(layout) if masters[bucket[0]].name in copies)
        self.copies = buffers(self.parameters, [layout[place] for place in self.copied])
        for name in ("weights", *self.state_names):
            setattr(self, name, buffers(getattr(self, name), layout))
        return made

    def decayed(self, gradients: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return _each(_partial(_pull, self.pull), self.weights, gradients) if self.decay else gradients

    def kept(self, gradients: tuple[Tensor, ...], skip: Tensor | None) -> tuple[Tensor, ...]:
        return gradients if skip is None else _each(_partial(_select, skip, self.zero), gradients)

    def update(self, gradients: tuple[Tensor, ...], rate: Tensor, skip: Tensor | None) -> None:
        raise NotImplementedError

    def construct(self, gradients: tuple[Tensor, ...], rate: Tensor, skip: Tensor | None = None) -> Tensor:
        self.update(gradients, rate if self.lr_factor == 1 else rate * self.lr_factor, skip)
        for index in range(len(self.copied)):
            copy = self.copies[index]
            _assign(copy, ops.cast(self.weights[self.copied[index]], copy.dtype))
        return rate


class AdamGroup(Group):
    """With L2 decay, or decoupled as in AdamW."""

    state_names = ("moment1", "moment2")

    def __init__(
        self, parameters: Sequence[Parameter], lr_factor: float, decay: float, decoupled: bool, name: str
    ) -> None:
        super().__init__(parameters, lr_factor, decay)
        self.decoupled, self.adam = decoupled, ops.Adam()
        self.moment1, self.moment2 = (self.weights.clone(kind, "zeros") for kind in self.state_names)
        self.beta1_power, self.beta2_power = (
            _state(f"{name}beta{number}_power", np.ones((), np.float32)) for number in (1, 2)
        )
        self.beta1, self.beta2, self.epsilon = (Tensor(np.float32(x)) for x in (_BETA1, _BETA2, _EPSILON))

    def update_one(
        self, shared: tuple[Tensor, ...], weight: Tensor, moment1: Tensor, moment2: Tensor, gradient: Tensor
    ) -> Tensor:
        power1, power2, rate, beta1, beta2 = shared
        return self.adam(weight, moment1, moment2, power1, power2, rate, beta1, beta2, self.epsilon, gradient)

    def update(self, gradients: tuple[Tensor, ...], rate: Tensor, skip: Tensor | None) -> None:
        # A skipped first step uses these powers too, since the kernel divides by one minus them.
        power1, power2 = self.beta1_power * self.beta1, self.beta2_power * self.beta2
        _assign(self.beta1_power, _unless(skip, self.beta1_power, power1))
        _assign(self.beta2_power, _unless(skip, self.beta2_power, power2))
        if not self.decoupled:
            gradients = self.decayed(gradients)
        elif self.decay:
            _each(_partial(_shrink, 1 - rate * self.decay), self.weights)
        shared = (
            power1,
            power2,
            rate,
            _unless(skip, self.one, self.beta1),
            _unless(skip, self.one, self.beta2),
        )
        _each(
            _partial(self.update_one, shared),
            self.weights,
            self.moment1,
            self.moment2,
            self.kept(gradients, skip),
        )


class MomentumGroup(Group):
    state_names = ("accum", "stat")

    def __init__(
        self, parameters: Sequence[Parameter], lr_factor: float, decay: float, momentum: float, name: str
    ) -> None:
        super().__init__(parameters, lr_factor, decay)
        self.sgd, self.decaying_sgd = ops.SGD(), ops.SGD(weight_decay=self.decay)
        self.momentum = _state(f"{name}momentum", np.array(momentum, np.float32))
        self.accum, self.stat = self.weights.clone("accum", "zeros"), self.weights.clone("stat", "ones")

    def update_one(
        self, shared: tuple[Tensor, ...], weight: Tensor, accum: Tensor, stat: Tensor, gradient: Tensor
    ) -> Tensor:
        sgd, rate, momentum = shared
        return sgd(weight, gradient, rate, accum, momentum, stat)

    def update(self, gradients: tuple[Tensor, ...], rate: Tensor, skip: Tensor | None) -> None:
        if skip is not None:  # the kernel's own decay could not be skipped
            gradients = self.kept(self.decayed(gradients), skip)
        shared = self.decaying_sgd if skip is None else self.sgd, rate, _unless(skip, self.one, self.momentum)
        _each(_partial(self.update_one, shared), self.weights, self.accum, self.stat, gradients)


class FixedRateGroup(Group):
    """Plain SGD at `lr_factor` itself, whatever the schedule."""

    def update(self, gradients: tuple[Tensor, ...], rate: Tensor, skip: Tensor | None) -> None:
        gradients = self.kept(gradients, skip)
        for index in range(len(gradients)):
            _assign(self.weights[index], self.weights[index] - gradients[index] * self.lr_factor)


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
        self.ends = tuple(np.cumsum([0, *(len(group.weights) for group in groups)]).tolist())

    def bucket_layout(self) -> Layout:
        """The groups' buckets, as positions in `parameters`."""
        firsts = np.cumsum([0, *(len(group.parameters) for group in self.groups)]).tolist()
        return [
            [first + index for index in indices]
            for first, group in zip(firsts, self.groups, strict=False)
            for indices in group.layout
        ]

    def construct(self, gradients: tuple[Tensor, ...], skip: Tensor | None = None) -> Tensor:
        rate = self.clock(skip)
        for index in range(len(self.groups)):
            self.groups[index](gradients[self.ends[index] : self.ends[index + 1]], rate, skip)
        return rate
