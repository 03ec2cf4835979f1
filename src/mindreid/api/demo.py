"""The demo goes the whole way from random weights, with nothing to download."""

import logging
import time
from pathlib import Path

from mindreid.api.calibration import calibrate
from mindreid.api.evaluation import evaluate
from mindreid.api.export import export_model
from mindreid.api.reporting import report
from mindreid.api.training import train
from mindreid.config import make_config
from mindreid.data.pedestrians import draw_pedestrians
from mindreid.device.session import start_device
from mindreid.embedding import Embedder
from mindreid.errors import UserError
from mindreid.models.weights import arrays_of
from mindreid.outputs import claim_folder
from mindreid.storage.model import SavedModel
from mindreid.training.job import prepare_job
from mindreid.training.start import first_encoder

log = logging.getLogger(__name__)

TRAIN_IDENTITIES, TEST_IDENTITIES = 440, 100
RECIPE = {
    "data.image_size": [48, 24],
    "data.ids_per_batch": 16,
    "data.images_per_id": 4,
    "data.validation_fraction": 40 / TRAIN_IDENTITIES,  # they choose the threshold
    "data.score_on": "test",
    "augment.pad": 1,
    "augment.erase": 0,
    "model.backbone": "resnet10",
    "model.last_stride": 2,
    "model.pretrained": None,
    "model.classifier_std": 0.01,
    "optimizer.lr": 1e-3,
    "schedule.name": "cosine",
    "schedule.warmup_epochs": 0.5,
    "train.epochs": 5,
    "train.log_every": 25,
}


def run_demo(output_dir: Path | None, device_target: str | None, device_id: int | None) -> Path:
    """This returns the path of the report."""
    folder = output_dir or Path("demo", time.strftime("%Y%m%d-%H%M%S"))
    claim_folder(folder)
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty. Give the demo a new --output_dir.")
    config, data = make_config(RECIPE), folder / "data"
    device = start_device(config, device_target, device_id)  # the later calls stay on it
    log.info("Drawing %d pedestrians in %s...", TRAIN_IDENTITIES + TEST_IDENTITIES, data)
    draw_pedestrians(data, TRAIN_IDENTITIES, TEST_IDENTITIES)

    job = prepare_job(config, [data], folder / "run")
    untrained = SavedModel(arrays_of(first_encoder(job, device).get_parameters()), config, job.identities, 0)
    log.info("Before training: %s", evaluate(Embedder(untrained), data))
    run = train(config, data, folder / "run")
    log.info("%s", calibrate(run, data))
    log.info("%s", export_model(run, folder / "model"))
    log.info("After training, on %d unseen identities: %s", TEST_IDENTITIES, run.scores[0])
    return report(run, folder / "report.html")
