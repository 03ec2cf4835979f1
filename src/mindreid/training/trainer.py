"""The trainer runs a job from its first step, or from its newest checkpoint, to its score."""

import logging
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing
from itertools import chain

from mindreid.data.cache import ImageCache
from mindreid.data.faults import SKIP_MEND
from mindreid.data.loader import Loader, Lookahead
from mindreid.device.collectives import Exchange
from mindreid.device.profiling import profiling
from mindreid.device.session import Device
from mindreid.errors import RunError, Stopped, UserError
from mindreid.models.encoder import Encoder
from mindreid.retrieval.result import Evaluation
from mindreid.storage.model import SavedModel, checkpoint_steps, load_model
from mindreid.storage.state import read_checkpoint
from mindreid.training import checkpoints
from mindreid.training.batch_memory import check_batch_fits, naming_a_batch_that_fits
from mindreid.training.callbacks import Callback, Progress, Record
from mindreid.training.health import HealthCheck
from mindreid.training.job import Job
from mindreid.training.learner import Learner, StepResult
from mindreid.training.resume import check_continues
from mindreid.training.schedule import learning_rates
from mindreid.training.start import first_encoder
from mindreid.training.stop_agreement import StopAgreement
from mindreid.training.summaries import Summaries
from mindreid.training.validation import Scorer, Validation, with_first_ranks_statistics

log = logging.getLogger(__name__)


class Trainer:
    """`fit` trains `job` on `device`. On several ranks, each rank makes its own trainer.

    Callbacks may read `job`, `config`, `ranks`, `step`, `epoch` and `is_last_step`.
    They may call `model` and `stop`.
    """

    learner: Learner  # from `on_train_start` onwards

    def __init__(self, job: Job, device: Device, callbacks: Iterable[Callback] = ()) -> None:
        self.job, self.config, self.device, self.ranks = job, job.config, device, device.ranks
        self.exchange = Exchange(device.ranks)
        self.callbacks = [Progress(), Summaries(), *callbacks, HealthCheck()]
        if wrong := [each for each in self.callbacks if not isinstance(each, Callback)]:
            raise UserError(f"A callback must be an instance of mindreid.Callback, and {wrong[0]!r} is not.")
        self.step, self.is_last_step, self._is_stop_requested = 0, False, False

    @property
    def epoch(self) -> int:
        """The epoch of the latest step, counted from 1."""
        return (self.step - 1) // self.job.steps_per_epoch + 1

    def model(self) -> SavedModel:
        """Returns a copy of the model as it is now. This waits for the device."""
        weights = {name: array.copy() for name, array in self.learner.weights().items()}
        return checkpoints.as_model(self.job, weights, self.step)

    def stop(self) -> None:
        """Ends the run early, as `train.max_steps` does, at the next step where the ranks can agree."""
        self._is_stop_requested = True

    def fit(self) -> list[Evaluation]:
        """Trains, saves and scores. Rank 0 returns each dataset's score, unless nothing is to be scored."""
        job, run, exchange, leads = self.job, self.job.run, self.exchange, self.ranks.leads
        if self.device.target == "CPU" and max(checkpoint_steps(run.path), default=0) < job.last_step:
            check_batch_fits(self.config, self.ranks.size)
        encoder = first_encoder(job, self.device)
        job.check_data()
        scorer = Scorer(job, exchange)
        with ExitStack() as stack:
            if leads:
                stack.enter_context(run.locked())
                check_continues(run, self.config, job.datasets)  # another job may have come and gone since
            if self.ranks.size > 1:
                checkpoints.check_folder_is_shared(run, exchange)
            self.step = int(exchange([checkpoints.starting_step(job) if leads else 0])[0, 0])
            self.is_last_step = self._is_stop_requested = False
            for callback in self.callbacks:
                callback.on_fit_start(self)
                stack.callback(callback.on_fit_end, self)

            if self.step < job.last_step:
                validation = Validation(job, scorer, exchange)
                with naming_a_batch_that_fits(self.config, self.ranks.size, self.device.target):
                    self._set_up(encoder)
                    if not self.step:
                        self._score_start(scorer, validation)
                    self._train(validation)
                validation.report()
            else:
                log.info("%s has already finished its %d steps.", run.path, self.step)

            if leads:
                checkpoints.publish_model(run, self.step)
            log.info("The model is %s.", run.model)
            exchange.wait_for_all()
            results = scorer.score_end(load_model(run.path)) if job.is_scored else []
            if results:
                self._call("on_score", results)
            return results

    def _set_up(self, encoder: Encoder) -> None:
        """Builds the learner, gives it the checkpoint's state or rank 0's weights, and records the run."""
        job, config, device = self.job, self.config, self.device
        _announce(job, device)
        rates = learning_rates(config, job.steps_per_epoch)
        self.learner = learner = Learner(encoder, config, len(job.identities), rates, device)
        if self.step:
            log.info("Resuming from step %d.", self.step)
            learner.restore(*read_checkpoint(job.run.path, self.step, learner.classes))
        elif self.ranks.size > 1:
            learner.broadcast_weights()
        if self.ranks.leads:
            job.run.begin(config, job.datasets, self.step)
            job.parent.record(job.run)

    def _score_start(self, scorer: Scorer, validation: Validation) -> None:
        if scorer.start_is_worth_scoring():
            scorer.score_start(self.model())
        if validation.is_due(0) and (scores := validation.score(self.model())):
            self._call("on_validation", scores)

    def _train(self, validation: Validation) -> None:
        """Takes the remaining steps, and leaves a checkpoint at the last one."""
        job, train, learner, exchange = self.job, self.config.train, self.learner, self.exchange
        steps = range(self.step, job.last_step)
        with ExitStack() as stack:
            cache = ImageCache(self.config.data, exchange.token(), exchange.wait_for_all)
            stack.enter_context(closing(cache))
            loader = Loader(job.datasets, self.config, self.ranks.share(self.config.data.batch_size), cache)
            supply = Lookahead(stack.enter_context(closing(loader.batches(steps))), len(steps))
            first = next(batches := iter(supply), None)
            if exchange([first is None]).any() or first is None:
                raise self._unreadable_image(supply, "No step was taken")
            log.info("Compiling the step...")
            began = time.perf_counter()
            learner.compile(self.step + 1, first)
            log.info("Compiled in %.0f s.", time.perf_counter() - began)
            exchange.wait_for_all()

            agreement = StopAgreement(exchange, self.step, train.checkpoint_minutes * 60)
            stack.enter_context(agreement.catching_signals())
            self._call("on_train_start")
            profile = stack.enter_context(
                profiling(job.run.path / "profile", train.profile_steps, len(steps))
            )
            self._logged = self.step, time.perf_counter()
            for batch in chain([first], batches):
                self.step = step = self.step + 1
                result = learner.take_step(step, batch)
                profile()
                decision = agreement.after(step, supply.fault is not None, self._is_stop_requested)
                self.is_last_step = is_last = step == steps.stop or decision.finish
                self._call("on_step_end", batch)

                is_best = False
                if validation.is_due(step, is_last):
                    is_best = self._validate(validation, self._record(result))
                elif step % train.log_every == 0 or is_last:
                    self._log(self._record(result))
                if decision.save or is_best or is_last or step % (train.checkpoint_every or steps.stop) == 0:
                    learner.loss_scale.raise_if_stuck()
                    self._call("on_checkpoint", checkpoints.save_checkpoint(job, learner, exchange, step))
                    agreement.saved()
                if step % job.steps_per_epoch == 0:
                    self._call("on_epoch_end")

                if decision.stop_signal:
                    message = f"Stopped, with a checkpoint at step {step}. Run the same command to continue."
                    raise Stopped(message, decision.stop_signal)
                if is_last:
                    return
                if decision.lacks_data:
                    raise self._unreadable_image(supply, f"Stopped, with a checkpoint at step {step}")

    def _record(self, result: StepResult) -> Record:
        """Reads the step's numbers from the device. Nothing else does so between two checkpoints."""
        record = {"step": self.step, "epoch": self.epoch} | self.learner.metrics(self.step, result)
        (step, then), self._logged = self._logged, (self.step, time.perf_counter())
        images = (self.step - step) * self.config.data.batch_size
        return record | {"images_per_second": images / (self._logged[1] - then)}

    def _log(self, record: Record) -> None:
        """The health check raises here, before the step is saved. So the same command fails again."""
        if self.ranks.leads:
            self.job.run.log(record)
        for callback in self.callbacks:
            callback.on_log(self, dict(record))

    def _validate(self, validation: Validation, record: Record) -> bool:
        """Logs the step with its validation scores, and returns whether this model is the best so far."""
        model = with_first_ranks_statistics(self.model(), self.exchange)
        if scores := validation.score(model):
            self._call("on_validation", dict(scores))
        self._log(record | scores)
        is_best = validation.keep_if_best(model, scores)
        self._logged = self.step, time.perf_counter()  # the speed of training leaves validation out
        return is_best

    def _call(self, hook: str, *arguments: object) -> None:
        for callback in self.callbacks:
            getattr(callback, hook)(self, *arguments)

    def _unreadable_image(self, supply: Lookahead, outcome: str) -> RunError:
        """Every rank must call this. It passes the cause to rank 0, whose output the user sees."""
        cause = self.exchange.text(supply.fault or "")
        mend = "Put the image back, and run the same command to continue."
        return RunError(f"{cause}\n{outcome}. {mend}\n{SKIP_MEND}")


def _announce(job: Job, device: Device) -> None:
    config, ranks = job.config, device.ranks.size
    mixed = device.mixed_precision(config)
    for dataset in job.datasets:
        log.info("Data: %s.", dataset.describe())
    log.info(
        "Training %s at %dx%d on %d x %s (%s, %s layers): %d images a batch, %d images a card, %d steps.",
        *(config.model.backbone, *config.data.image_size, ranks, device.target),
        "mixed precision" if mixed else "float32",
        "lowered" if device.lowers(config, mixed) else "native",
        *(config.data.batch_size, config.data.batch_size // ranks, job.last_step),
    )
