"""The ranks save checkpoints together, and agree on the one to resume from."""

import shutil
from pathlib import Path

from mindreid.device.collectives import Exchange
from mindreid.errors import RunError, UserError
from mindreid.files import replacing
from mindreid.storage.model import MODEL_FILE, SavedModel, checkpoint_folder
from mindreid.storage.run_folder import RunFolder
from mindreid.storage.state import Draft, newest_intact_step
from mindreid.storage.tensors import Arrays, DamagedFile
from mindreid.training.job import Job
from mindreid.training.learner import Learner


def check_folder_is_shared(run: RunFolder, exchange: Exchange) -> None:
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


def step_of(model_file: Path) -> int:
    """Returns the step of a model file, or 0 if it is missing or damaged."""
    try:
        return SavedModel.read(model_file).step
    except DamagedFile:
        return 0


def starting_step(job: Job) -> int:
    final = step_of(job.run.model)
    if final >= job.last_step:
        return final
    step = newest_intact_step(job.run.path)
    if not step and job.run.model.exists():
        raise UserError(
            f"{job.run.path} has a model but no checkpoint to continue from. Use another --output_dir."
        )
    return step


def as_model(job: Job, weights: Arrays, step: int) -> SavedModel:
    """Returns the weights with their recipe, and with the record of the images that they trained on."""
    seen = job.seen
    return SavedModel(
        weights, job.config, job.identities, step, seen.image_hashes, perceptual_hashes=seen.perceptual_hashes
    )


def save_checkpoint(job: Job, learner: Learner, exchange: Exchange, step: int) -> Path:
    """Every rank must call this. It returns the checkpoint's folder."""
    ranks, draft, fault = exchange.ranks, Draft(job.run.path, step), None
    try:
        if learner.is_sharded:
            draft.write_shard(ranks.rank, learner.state(sharded=True))
        if ranks.leads:
            job.seen.add_changed_files()
            model = as_model(job, learner.weights(), step)
            draft.write_shared(model, learner.state(sharded=False), ranks.size if learner.is_sharded else 0)
    except OSError as error:
        fault = error
    if exchange([fault is not None]).any():
        draft.discard()
        raise RunError(
            f"Cannot save step {step} in {job.run.path}: {fault or 'another rank could not write'}.\n"
            "The earlier checkpoints are intact. Make room, and run the same command to continue."
        )
    if ranks.leads:
        draft.commit(job.config.train.keep_checkpoints)
    exchange.wait_for_all()  # no rank may end the job before the checkpoint has its name
    return draft.final


def publish_model(run: RunFolder, step: int) -> None:
    """Copies that checkpoint's model to the top of the run folder, unless it is there already."""
    if step_of(run.model) != step:
        with replacing(run.model) as draft:
            shutil.copyfile(checkpoint_folder(run.path, step) / MODEL_FILE, draft)
