"""The weights that a new run starts from."""

import logging
import re

from mindreid.config import Config
from mindreid.config.model import HEAD_KEYS
from mindreid.device.session import Device
from mindreid.models.encoder import Encoder, load_weights
from mindreid.models.pretrained import is_our_model, read_foreign
from mindreid.models.weight_names import imagenet_weights
from mindreid.models.weights import arrays_of
from mindreid.storage.model import SavedModel
from mindreid.storage.tensors import Arrays
from mindreid.training.job import Job
from mindreid.training.learner import make_encoder

log = logging.getLogger(__name__)

_COPY = re.compile(r"branches\.\d\.|infrared_")


def _spread(given: Arrays, fresh: Arrays, new_parts: str) -> Arrays:
    """MGN's branches and the infrared stem start as copies. Names that match `new_parts` may stay fresh."""
    sources = {name: name if name in given else _COPY.sub("", name) for name in fresh}
    unused = {name: given[name] for name in given.keys() - sources.values()}
    kept = {name: array for name, array in fresh.items() if re.search(new_parts, name)}
    return kept | {name: given[source] for name, source in sources.items() if source in given} | unused


def first_encoder(job: Job, device: Device) -> Encoder:
    """Returns the encoder with the weights that a new run starts from."""
    encoder, model, file = make_encoder(job.config, device), job.config.model, job.parent.file
    if file is None:
        return encoder
    if is_our_model(file):
        earlier = SavedModel.read(file)
        given, mend = earlier.weights, "Leave the model's keys out of the recipe, and it takes that model's."
        inherited, defaults = job.config.flat(), Config().flat()
        kept = [key for key, value in job.parent.settings.items() if defaults[key] != value == inherited[key]]
        log.info("Starting from %s. %s", file, " ".join(f"{key}={inherited[key]}" for key in kept))
        if changed := [key for key in HEAD_KEYS if getattr(model, key) != getattr(earlier.config.model, key)]:
            log.info("model.%s differs from the trained model's, so only its backbone is kept.", changed[0])
            given = {name: array for name, array in given.items() if name.startswith("backbone.")}
    else:
        given = imagenet_weights(read_foreign(file), model)
        mend = "docs/recipes.md lists the weights for each backbone."
    complaint = (
        f"The weights in model.pretrained={model.pretrained} do not fit model.backbone={model.backbone}"
    )
    weights = _spread(given, arrays_of(encoder.get_parameters()), r"^(?!backbone\.)|\.non_local\.")
    load_weights(encoder, weights, f"{complaint}{' with model.ibn' * model.ibn}. {mend}")
    return encoder
