"""Optimisers that read their learning rate from a table on the device."""

import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from mindreid.config.schema import OptimizerConfig

_assign, _multiply = ops.Assign(), ops.Mul()


class AdamW(nn.Optimizer):
    """Shrinks the weights, then takes Adam's step. MindSpore's own are deprecated or not on CPU."""

    def __init__(self, parameters: list[Parameter], rates: Tensor, weight_decay: float) -> None:
        super().__init__(rates, parameters)
        self.decay = weight_decay
        self.moment1 = self.parameters.clone("moment1", "zeros")
        self.moment2 = self.parameters.clone("moment2", "zeros")
        self.beta1_power = Parameter(Tensor(np.float32(1)), "beta1_power")
        self.beta2_power = Parameter(Tensor(np.float32(1)), "beta2_power")
        self.constants = tuple(Tensor(np.float32(value)) for value in (0.9, 0.999, 1e-8))
        self.adam = ops.Adam()

    def construct(self, gradients: tuple[Tensor, ...]) -> Tensor:
        rate = self.get_lr()
        self.assignadd(self.global_step, self.global_step_increase_tensor)
        powers = (self.beta1_power * self.constants[0], self.beta2_power * self.constants[1])
        _assign(self.beta1_power, powers[0])
        _assign(self.beta2_power, powers[1])
        kept = 1 - rate * self.decay
        for index in range(len(gradients)):
            weight, moment1, moment2 = self.parameters[index], self.moment1[index], self.moment2[index]
            _assign(weight, _multiply(weight, kept))
            self.adam(weight, moment1, moment2, *powers, rate, *self.constants, gradients[index])
        return rate


def make_optimizer(settings: OptimizerConfig, parameters: list[Parameter], rates: np.ndarray) -> nn.Optimizer:
    table = Tensor(rates)
    if settings.name == "adamw":
        return AdamW(parameters, table, settings.weight_decay)
    # Only a group decays every parameter: the plain argument passes over any named gamma or beta.
    groups = [{"params": parameters, "weight_decay": settings.weight_decay}]
    return nn.SGD(groups, table, settings.momentum) if settings.name == "sgd" else nn.Adam(groups, table)
