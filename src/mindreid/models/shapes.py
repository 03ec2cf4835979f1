"""The sizes of the convolutional backbones. This does not import MindSpore."""

RESNETS = {  # blocks in each stage, and whether they are bottlenecks
    "resnet10": ((1, 1, 1, 1), False),
    "resnet18": ((2, 2, 2, 2), False),
    "resnet34": ((3, 4, 6, 3), False),
    "resnet50": ((3, 4, 6, 3), True),
    "resnet101": ((3, 4, 23, 3), True),
}

OSNETS = {  # channels of the stem and of each stage
    "osnet_x0_25": (16, 64, 96, 128),
    "osnet_x0_5": (32, 128, 192, 256),
    "osnet_x0_75": (48, 192, 288, 384),
    "osnet_x1_0": (64, 256, 384, 512),
}


def non_local_blocks(backbone: str, stage: int) -> range:
    """Those blocks of a stage, counted from 0, that a non-local block follows."""
    depth, count = RESNETS[backbone][0][stage], (0, 2, 9 if backbone == "resnet101" else 3, 0)[stage]
    return range(max(depth - count, 0), depth)
