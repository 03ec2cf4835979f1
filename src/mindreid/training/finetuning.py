"""Which parameters train, when, and how fast."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from mindspore import Parameter, ParameterTuple, Tensor, nn, ops

from mindreid.config import Config
from mindreid.config.learning import FinetuneConfig
from mindreid.device.flat import FlatBuffer
from mindreid.errors import UserError
from mindreid.layers.norm import Norm
from mindreid.layers.units import ConvNorm
from mindreid.models.encoder import Encoder
from mindreid.models.plain import stages_of
from mindreid.training.optimizers import FixedRateGroup, Group, make_group

_KINDS = {"bias": "bias", "gamma": "norm", "beta": "norm"}


def frozen_cells(encoder: Encoder, finetune: FinetuneConfig, backbone_too: bool = False) -> list[nn.Cell]:
    if backbone_too:
        return [encoder.backbone]
    stages = stages_of(encoder.backbone)
    if finetune.freeze_stages > len(stages):
        raise UserError(f"finetune.freeze_stages is at most {len(stages)} for this backbone.")
    return [cell for stage in stages[: finetune.freeze_stages] for cell in stage]


def set_modes(encoder: Encoder, finetune: FinetuneConfig, backbone_frozen: bool) -> None:
    """Frozen layers, and layers with frozen statistics, run as they do at inference."""
    encoder.set_train()
    for cell in frozen_cells(encoder, finetune, backbone_frozen):
        cell.set_train(False)
    if finetune.freeze_statistics:
        for _, cell in encoder.backbone.cells_and_names():
            if isinstance(cell, ConvNorm | Norm):
                cell.set_train(False)


def make_groups(parameters: Sequence[Parameter], config: Config) -> tuple[list[Group], list[Group]]:
    """Returns the groups that train from the first step, and those that wait for the backbone to thaw."""
    finetune, loss = config.finetune, config.loss
    members: defaultdict[tuple[bool, float, float], list[Parameter]] = defaultdict(list)
    centres = [parameter for parameter in parameters if parameter.name == "centres"]
    for parameter in parameters:
        place = "backbone" if parameter.name.startswith("backbone.") else "head"
        kinds = [place, *filter(None, [_KINDS.get(parameter.name.rpartition(".")[2])])]
        lr, decay = (
            float(np.prod([getattr(finetune, f"{kind}_{key}") for kind in kinds])) for key in ("lr", "decay")
        )
        if parameter.name != "centres":
            members[place == "backbone" and finetune.freeze_epochs > 0, lr, decay].append(parameter)
    groups: tuple[list[Group], list[Group]] = ([], [])
    for number, ((waits, lr, decay), group) in enumerate(members.items()):
        groups[waits].append(
            make_group(config.optimizer, group, lr, decay, f"group{number}." if number else "")
        )
    if centres:
        groups[0].append(FixedRateGroup(centres, loss.centre_lr / loss.centre_weight, 0))
    return groups


class WeightAverage(nn.Cell):
    """The EMA of weights and statistics. It forgets quickly at first, to leave the start behind."""

    def __init__(self, parameters: Sequence[Parameter], decay: float) -> None:
        super().__init__(auto_prefix=False)
        self.live, self.decay = ParameterTuple(parameters), decay
        self.averages = ParameterTuple(
            Parameter(Tensor(each.asnumpy().copy()), f"average.{each.name}", requires_grad=False)
            for each in parameters
        )
        self.descend, self.subtract = ops.ApplyGradientDescent(), ops.Sub()

    def flatten(self, buffers: Sequence[FlatBuffer]) -> list[FlatBuffer]:
        """Lays the averages out as these buffers are. What no buffer holds never changes."""
        averages = {live.name: average for live, average in zip(self.live, self.averages, strict=True)}
        followed = [buffer for buffer in buffers if buffer.members[0].name in averages]
        made = [FlatBuffer([averages[member.name] for member in buffer.members]) for buffer in followed]
        self.live, self.averages = (ParameterTuple(x.parameter for x in each) for each in (followed, made))
        return made

    def share_at(self, step: int) -> Tensor:
        return Tensor(np.float32(1 - min(self.decay, step / (step + 9))))

    def construct(self, share: Tensor) -> Tensor:
        ops.Map()(ops.partial(self.approach, share), self.averages, self.live)
        return share

    def approach(self, share: Tensor, average: Tensor, live: Tensor) -> Tensor:
        return self.descend(average, share, self.subtract(average, live))
