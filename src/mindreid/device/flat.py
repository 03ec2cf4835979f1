"""Parameters that are views of one flat buffer, so that one kernel can work on all of them.

The compiler does not know that they share memory. Only data dependencies order a kernel on the buffer against
kernels on its views. `set_data` gives a view memory of its own again, so load all values first.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from mindspore import Parameter, Tensor, mint
from mindspore.utils import from_dlpack, to_dlpack

from mindreid.device import chips
from mindreid.errors import RunError

_ALIGNMENT = 32  # in values. Ascend's kernels need addresses that are multiples of 32 bytes


def gaps_after(sizes: Sequence[int]) -> list[int]:
    """The number of unused values after each member of a buffer."""
    return [-size % _ALIGNMENT for size in sizes]


class FlatBuffer:
    """Moves `members`, which have one type, into `parameter`. A single member is its own buffer."""

    def __init__(self, members: Sequence[Parameter]) -> None:
        self.members, self.parameter, self._offsets = list(members), members[0], [0]
        if len(members) == 1:
            return
        sizes = [member.size for member in members]
        *starts, total = accumulate(map(sum, zip(sizes, gaps_after(sizes), strict=True)), initial=0)
        values = np.zeros(total, members[0].asnumpy().dtype)
        for member, start in zip(members, starts, strict=True):
            values[start : start + member.size] = member.asnumpy().ravel()
        self._offsets = [start * values.itemsize for start in starts]
        self.parameter = Parameter(Tensor(values), f"flat.{members[0].name}", requires_grad=False)
        on_host = chips.current_target() == "CPU"
        self.parameter.data = Tensor.from_numpy(values) if on_host else self.parameter.to("Ascend")
        for member, start in zip(members, starts, strict=True):
            if on_host:
                member.data = Tensor.from_numpy(values[start : start + member.size].reshape(member.shape))
            else:  # through DLPack a view becomes a plain address, which every kind of kernel takes
                view = mint.narrow(self.parameter, 0, start, member.size).view(member.shape)
                member.data = from_dlpack(to_dlpack(view))

    def require_shared(self) -> None:
        """If the runtime moved a member, the network would no longer see its updates."""
        start = self.parameter.data_ptr()
        for member, offset in zip(self.members, self._offsets, strict=True):
            if member.data_ptr() != start + offset:
                raise RunError(
                    f"MindSpore moved {member.name} out of its flat buffer. Set device.flat_buffers=false."
                )
