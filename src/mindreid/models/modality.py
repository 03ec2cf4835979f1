"""A stem for each modality. The batch is the first axis in both forms, so one implementation serves."""

from mindspore import Tensor, nn, ops


def through_own_stems(
    for_visible: nn.Cell, for_infrared: nn.Cell, x: Tensor, infrared: Tensor | None
) -> Tensor:
    """Without `infrared` flags, images are infrared and visible in turn, as the sampler draws them.

    Each stem's statistics then come from its own modality.
    """
    if infrared is not None:
        chosen = ops.cast(infrared > 0, x.dtype).reshape(-1, 1, 1, 1)
        return for_infrared(x) * chosen + for_visible(x) * (1 - chosen)
    first, second = ops.Split(1, 2)(x.reshape(-1, 2 * x.shape[1], x.shape[2], x.shape[3]))
    pairs = ops.cat((for_infrared(first), for_visible(second)), 1)
    return pairs.reshape(x.shape[0], -1, pairs.shape[2], pairs.shape[3])
