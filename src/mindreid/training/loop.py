"""Takes the steps: batches in, log lines and checkpoints out."""

import logging
import math
import time
from contextlib import ExitStack, closing
from itertools import chain
from typing import Any

import numpy as np

from mindreid.data.cache import ImageCache
from mindreid.data.faults import SKIP_MEND
from mindreid.data.loader import Loader, Lookahead
from mindreid.device.collectives import Exchange
from mindreid.device.profiling import profiling
from mindreid.errors import RunError, Stopped
from mindreid.storage.model import SavedModel
from mindreid.storage.state import Draft
from mindreid.training.health import Health, failure
from mindreid.training.job import Job
from mindreid.training.learner import Learner
from mindreid.training.progress import Progress
from mindreid.training.stop_agreement import StopAgreement
from mindreid.training.summaries import Summaries

log = logging.getLogger(__name__)

_CAUSE_BYTES = 512


def save_checkpoint(job: Job, learner: Learner, exchange: Exchange, step: int) -> None:
    ranks, draft, fault = exchange.ranks, Draft(job.run.path, step), None
    try:
        if learner.is_sharded:
            draft.write_shard(ranks.rank, learner.state(sharded=True))
        if ranks.leads:
            job.seen.add_changed_files()
            model = SavedModel(
                learner.weights(),
                job.config,
                job.identities,
                step,
                job.seen.image_hashes,
                None,
                job.seen.perceptual_hashes,
            )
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


def _record(job: Job, learner: Learner, rates: np.ndarray, step: int, result: Any) -> dict[str, Any]:
    losses, overflow, scale = result
    values = [float(loss.asnumpy()) for loss in losses]
    skipped = int(learner.loss_scale.skipped_steps.asnumpy())
    earlier_updates = step - 1 - skipped + int(overflow.asnumpy())  # a skipped step holds the schedule
    return {
        "step": step,
        "epoch": (step - 1) // job.steps_per_epoch + 1,
        **{
            name: value if math.isfinite(value) else None
            for name, value in zip(learner.objective.terms, values, strict=True)
        },
        "lr": float(rates[earlier_updates]),
        "loss_scale": float(scale.asnumpy()),
        "skipped_steps": skipped,
    }


def _refuse_untrained(learner: Learner, steps: int) -> None:
    if int(learner.loss_scale.skipped_steps.asnumpy()) == steps:
        raise RunError(
            f"Training cannot stop overflowing: all {steps} steps were skipped, so nothing was learnt. "
            "Lower train.loss_scale, or check the weights that it started from."
        )


def _lacking_data(supply: Lookahead, exchange: Exchange, outcome: str) -> RunError:
    """Every rank must call it. It passes the cause to rank 0, whose output the user sees."""
    own = (supply.fault or "").encode(errors="replace")[-_CAUSE_BYTES:].ljust(_CAUSE_BYTES)
    cause = max(bytes(row.astype(np.uint8)).strip() for row in exchange(list(own))).decode(errors="replace")
    return RunError(
        f"{cause}\n{outcome}. Put the image back, and run the same command to continue.\n{SKIP_MEND}"
    )


def refuse_failed(finding: str | None, exchange: Exchange) -> None:
    """Each rank has its own losses, so all follow rank 0, whose log is kept."""
    if exchange([finding is not None])[0, 0]:
        raise failure(finding or "Training has diverged or collapsed, as rank 0's log shows.")


def take_steps(
    job: Job, learner: Learner, rates: np.ndarray, exchange: Exchange, start: int, summaries: Summaries
) -> None:
    """Trains from `start` to the job's last step, and leaves a checkpoint there."""
    train, ranks, steps = job.config.train, exchange.ranks, range(start, job.last_step)
    with ExitStack() as stack:
        cache = stack.enter_context(
            closing(ImageCache(job.config.data, exchange.token(), exchange.wait_for_all))
        )
        loader = Loader(job.datasets, job.config, ranks.share(job.config.data.batch_size), cache)
        supply = Lookahead(stack.enter_context(closing(loader.batches(steps))), len(steps))
        first = next(batches := iter(supply), None)
        if exchange([first is None]).any() or first is None:
            raise _lacking_data(supply, exchange, "No step was taken")
        summaries.show_batch(start + 1, first.images)
        log.info("Compiling the step...")
        began = time.perf_counter()
        learner.compile(start + 1, first)
        log.info("Compiled in %.0f s.", time.perf_counter() - began)
        exchange.wait_for_all()

        earlier = job.run.records() if ranks.leads else []
        health = Health(job.config, len(job.identities), job.steps_per_epoch, earlier)
        votes = StopAgreement(exchange, start, train.checkpoint_minutes * 60)
        stack.enter_context(votes.catching_signals())
        progress = stack.enter_context(closing(Progress(steps, job.config.data.batch_size)))
        profile_step = stack.enter_context(
            profiling(job.run.path / "profile", train.profile_steps, len(steps))
        )
        for step, batch in enumerate(chain([first], batches), start + 1):
            result = learner.take_step(step, batch)
            progress.advance()
            profile_step()
            decision, is_last = votes.after(step, supply.fault is not None), step == steps.stop
            saves = decision.save or is_last or step % (train.checkpoint_every or steps.stop) == 0
            is_logged = step % train.log_every == 0 or is_last
            if is_logged:
                record = _record(job, learner, rates, step, result)
                record["images_per_second"] = progress.images_per_second(step)
                progress.show(record)
                if ranks.leads:
                    job.run.log(record)
                summaries.log(record)
            if step % train.log_every == 0 or saves:
                learner.loss_scale.raise_if_stuck()
            if is_last:
                _refuse_untrained(learner, step)
            if is_logged:  # before saving, or the same command would find a finished run
                refuse_failed(health.finding(record, is_last) if ranks.leads else None, exchange)
            if saves:
                save_checkpoint(job, learner, exchange, step)
                votes.saved()
            if decision.stop_signal:
                message = f"Stopped, with a checkpoint at step {step}. Run the same command to continue."
                raise Stopped(message, decision.stop_signal)
            if decision.lacks_data and not is_last:
                raise _lacking_data(supply, exchange, f"Stopped, with a checkpoint at step {step}")
