"""`mindreid train`."""

import logging
from argparse import Namespace

from mindreid.config import load_config
from mindreid.device.ranks import is_scheduler, launched_size
from mindreid.extras import require_extra
from mindreid.training.job import prepare_job
from mindreid.training.schedule import rate_advice

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    config = load_config(arguments.config, arguments.overrides)
    if config.train.tensorboard:
        require_extra("tensorboard", "tensorboard", "train.tensorboard=true")
    job = (
        None
        if is_scheduler()
        else prepare_job(config, arguments.data_dir, arguments.output_dir, launched_size())
    )
    if job and not job.run.has_trained() and (advice := rate_advice(config, arguments.config)):
        log.info("Note: %s", advice)

    from mindreid.device.session import start_device
    from mindreid.training.trainer import Trainer

    device = start_device(config, arguments.device_target, arguments.device_id)
    if job:
        for source, result in zip(arguments.data_dir, Trainer(job, device).fit(), strict=False):
            log.info("Score on %s:\n%s", source, result)
