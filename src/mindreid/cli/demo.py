"""`mindreid demo`: the whole path, from random weights, with nothing to download."""

import logging
import time
from argparse import Namespace
from pathlib import Path

from mindreid.cli.calibrate import calibrate_and_store
from mindreid.cli.export import export_and_report
from mindreid.config import make_config
from mindreid.data.pedestrians import draw_pedestrians
from mindreid.device.session import start_device
from mindreid.embedding import Embedder
from mindreid.errors import UserError
from mindreid.evaluation.scoring import embed_split, evaluate
from mindreid.models.weights import arrays_of
from mindreid.outputs import claim_folder
from mindreid.reporting.page import write_page
from mindreid.reporting.runs import read_runs
from mindreid.storage.model import SavedModel, load_model
from mindreid.training.job import prepare_job
from mindreid.training.start import first_encoder
from mindreid.training.trainer import Trainer

log = logging.getLogger(__name__)

TRAIN_IDENTITIES, TEST_IDENTITIES = 400, 100
FALSE_MATCH_RATE = 1e-3
RECIPE = {
    "data.image_size": [48, 24],
    "data.ids_per_batch": 16,
    "data.images_per_id": 4,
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


def run(arguments: Namespace) -> None:
    folder = arguments.output_dir or Path("demo", time.strftime("%Y%m%d-%H%M%S"))
    claim_folder(folder)
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty. Give the demo a new --output_dir.")
    config = make_config(RECIPE)
    device = start_device(config, arguments.device_target, arguments.device_id)
    log.info("Drawing %d pedestrians in %s...", TRAIN_IDENTITIES + TEST_IDENTITIES, folder / "data")
    draw_pedestrians(folder / "data", TRAIN_IDENTITIES, TEST_IDENTITIES)
    job = prepare_job(config, [folder / "data"], folder / "run")

    untrained = SavedModel(arrays_of(first_encoder(job, device).get_parameters()), config, job.identities, 0)
    log.info("Before training: %s", evaluate(Embedder(untrained), job.datasets[0], job.checks[0].eval_set))
    (trained,) = Trainer(job, device).fit()
    if features := embed_split(Embedder.load(job.run.path), job.datasets[0], job.checks[0].eval_set):
        calibrate_and_store(job.run.path, features, FALSE_MATCH_RATE)
    export_and_report(load_model(job.run.path), folder / "model")
    log.info("After training, on %d unseen identities: %s", TEST_IDENTITIES, trained)
    write_page(folder / "report.html", read_runs([job.run.path]))
    log.info("Open %s in a browser.", folder / "report.html")
