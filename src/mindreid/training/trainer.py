"""Runs a job from its first step, or from its newest checkpoint, to its score."""

import logging
import shutil
from contextlib import ExitStack, closing

from mindreid.device.collectives import Exchange
from mindreid.device.session import Device
from mindreid.embedding import Embedder
from mindreid.errors import UserError
from mindreid.evaluation.scoring import Evaluation, embed_split
from mindreid.files import replacing, write_text
from mindreid.models.encoder import Encoder
from mindreid.retrieval.scoring import score
from mindreid.storage.model import MODEL_FILE, SavedModel, checkpoint_folder, checkpoint_steps, load_model
from mindreid.storage.run_folder import RunFolder
from mindreid.storage.scores import scores_json
from mindreid.storage.state import newest_intact_step, read_checkpoint
from mindreid.storage.tensors import DamagedFile
from mindreid.training.batch_memory import check_batch_fits, naming_a_batch_that_fits
from mindreid.training.health import embedding_finding
from mindreid.training.job import Job
from mindreid.training.learner import Learner
from mindreid.training.loop import refuse_failed, take_steps
from mindreid.training.resume import check_continues
from mindreid.training.schedule import learning_rates
from mindreid.training.start import first_encoder
from mindreid.training.summaries import Summaries

log = logging.getLogger(__name__)


def _check_folder_is_shared(run: RunFolder, exchange: Exchange) -> None:
    marker = run.path / f".shared-{exchange.token()}"
    if exchange.ranks.leads:
        marker.touch()
    exchange.wait_for_all()
    blind = exchange([not marker.exists()]).nonzero()[0].tolist()
    if exchange.ranks.leads:
        marker.unlink()
    if blind:
        raise UserError(
            f"Ranks {blind} do not see rank 0's run folder at {run.path}. "
            "Put --output_dir on storage that every node shares."
        )


def _final_step(run: RunFolder) -> int:
    """The step of the run's model file, or 0 if there is no intact one."""
    try:
        return SavedModel.read(run.model).step
    except DamagedFile:
        return 0


def _starting_step(job: Job) -> int:
    final = _final_step(job.run)
    if final >= job.last_step:
        return final
    step = newest_intact_step(job.run.path)
    if not step and job.run.model.exists():
        raise UserError(
            f"{job.run.path} has a model but no checkpoint to continue from. Use another --output_dir."
        )
    return step


def _announce(job: Job, device: Device, start: int) -> None:
    config, ranks = job.config, device.ranks.size
    mixed = device.mixed_precision(config)
    for dataset in job.datasets:
        log.info("Data: %s.", dataset.describe())
    log.info(
        "Training %s at %dx%d on %d x %s (%s, %s layers): %d images a batch, %d images a card, %d steps.",
        config.model.backbone,
        *config.data.image_size,
        ranks,
        device.target,
        "mixed precision" if mixed else "float32",
        "lowered" if device.lowers(config, mixed) else "native",
        config.data.batch_size,
        config.data.batch_size // ranks,
        job.last_step,
    )
    if start:
        log.info("Resuming from step %d.", start)


def _train(
    job: Job, encoder: Encoder, device: Device, exchange: Exchange, start: int, summaries: Summaries
) -> None:
    _announce(job, device, start)
    config = job.config
    rates = learning_rates(config, job.steps_per_epoch)
    learner = Learner(encoder, config, len(job.identities), rates, device)
    if start:
        learner.restore(*read_checkpoint(job.run.path, start, learner.classes))
    elif device.ranks.size > 1:
        learner.broadcast_weights()
    if device.ranks.leads:
        job.run.begin(config, job.datasets, start)
        job.parent.record(job.run)
    take_steps(job, learner, rates, exchange, start, summaries)


def _score(job: Job, exchange: Exchange, summaries: Summaries) -> list[Evaluation]:
    embedder, results = Embedder(load_model(job.run.path), job.config), []
    for index, (dataset, check) in enumerate(zip(job.datasets, job.checks, strict=True)):
        features = embed_split(embedder, dataset, check.eval_set, exchange.ranks)
        finding = None
        if features:
            vectors = features.query if features.gallery is None else features.gallery
            finding = embedding_finding(vectors, job.config, embedder.step)
        refuse_failed(finding, exchange)
        if features:
            result = score(features)
            write_text(job.run.scores(index), scores_json(result))
            summaries.score(embedder.step, index, scores_json(result))
            results.append(result)
    return results


def train(job: Job, device: Device) -> list[Evaluation]:
    """Returns each dataset's score on rank 0, unless nothing is to be scored."""
    run, leads, exchange = job.run, device.ranks.leads, Exchange(device.ranks)
    if device.target == "CPU" and max(checkpoint_steps(run.path), default=0) < job.last_step:
        check_batch_fits(job.config, device.ranks.size)
    encoder = first_encoder(job, device)
    job.check_data()
    with ExitStack() as stack:
        if leads:
            stack.enter_context(run.locked())
            check_continues(run, job.config, job.datasets)  # another job may have come and gone since
        if device.ranks.size > 1:
            _check_folder_is_shared(run, exchange)
        start = int(exchange([_starting_step(job) if leads else 0])[0, 0])
        summaries = stack.enter_context(closing(Summaries(job, start, device.ranks)))
        if start < job.last_step:
            with naming_a_batch_that_fits(job.config, device.ranks.size, device.target):
                _train(job, encoder, device, exchange, start, summaries)
        else:
            log.info("%s has already finished its %d steps.", run.path, start)
        reached = max(start, job.last_step)
        if leads and _final_step(run) != reached:
            with replacing(run.model) as draft:
                shutil.copyfile(checkpoint_folder(run.path, reached) / MODEL_FILE, draft)
        log.info("The model is %s.", run.model)
        exchange.wait_for_all()
        return _score(job, exchange, summaries) if job.is_scored else []
