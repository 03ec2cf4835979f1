"""The weights that a new run starts from."""

from mindreid.device.session import Device
from mindreid.models.encoder import Encoder
from mindreid.models.pretrained import read_pretrained
from mindreid.models.weights import load_arrays
from mindreid.training.job import Job
from mindreid.training.learner import make_encoder


def first_encoder(job: Job, device: Device) -> Encoder:
    """The encoder as a new run starts it."""
    encoder, model = make_encoder(job.config, device), job.config.model
    if job.pretrained:
        complaint = (
            f"The weights in model.pretrained={model.pretrained} do not fit model.backbone={model.backbone}. "
            f"Use weights with torchvision's names, such as timm/{model.backbone}.tv_in1k."
        )
        load_arrays(encoder.backbone.get_parameters(), read_pretrained(job.pretrained), complaint)
    return encoder
