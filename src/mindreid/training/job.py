"""A job says what to train. It is checked without MindSpore, and without writing in the run folder."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from mindreid.config import Config, load_config
from mindreid.config.data import DataConfig
from mindreid.data.faults import refuse_faults
from mindreid.data.formats.records import DataSource
from mindreid.data.hashing import as_keys
from mindreid.data.leaks import leaks_between
from mindreid.data.sampler import check_sampler, steps_per_epoch
from mindreid.data.samples import Dataset, identities_of
from mindreid.data.splits import class_names, label_shared_names
from mindreid.errors import UserError, some_of
from mindreid.evaluation.data_check import DataCheck, check_dataset
from mindreid.evaluation.eval_set import EvalSet
from mindreid.evaluation.held_out import find_leaks
from mindreid.storage.run_folder import RunFolder
from mindreid.training.parent import Parent, SeenImages, find_parent
from mindreid.training.resume import check_continues, read_datasets
from mindreid.training.schedule import fit_new_schedule, keep_stored_schedule

log = logging.getLogger(__name__)

MOST_STEPS = MOST_IDENTITIES = 2**24  # ranks exchange both as float32


@dataclass(frozen=True)
class Job:
    config: Config
    datasets: list[Dataset]
    identities: list[str]
    run: RunFolder
    parent: Parent = field(default_factory=Parent)

    @property
    def steps_per_epoch(self) -> int:
        return steps_per_epoch(self.datasets, self.config.data)

    @property
    def last_step(self) -> int:
        scheduled = self.config.train.epochs * self.steps_per_epoch
        return min(scheduled, self.config.train.max_steps or scheduled)

    @property
    def is_scored(self) -> bool:
        data = self.config.data
        holds_out = data.validation_fraction or (data.test_fraction and not data.train_on_all)
        return self.config.train.evaluate and bool(
            holds_out or any(each.query or each.validation for each in self.datasets)
        )

    @cached_property
    def _checked_as(self) -> DataConfig:
        if self.run.is_earlier():  # its sequences are part of the labels that it keeps
            return self.config.data.model_copy(update={"burst_seconds": 0, "near_duplicates": False})
        return self.config.data

    @cached_property
    def checks(self) -> list[DataCheck]:
        """This decodes every image that has not been seen before, so the quick checks come first."""
        return [check_dataset(dataset, self._checked_as, self.is_scored) for dataset in self.datasets]

    @cached_property
    def validation_sets(self) -> dict[int, EvalSet]:
        """The splits to score during training, by the index of their dataset. None is a test split."""
        if not self.is_scored or self.config.train.validate_every == 0:
            return {}
        data, sets = self._checked_as, {}
        for index, (dataset, check) in enumerate(zip(self.datasets, self.checks, strict=True)):
            if not dataset.validation:
                continue
            if data.score_on == "test":
                check = check_dataset(dataset, data.model_copy(update={"score_on": "validation"}))
            if check.faults:
                log.info("Note: %s is not validated during training. %s", dataset.root, check.faults[0])
            else:
                sets[index] = check.eval_set
        return sets

    @cached_property
    def seen(self) -> SeenImages:
        return SeenImages([check.trained for check in self.checks], self.parent)

    def _check_parent_has_not_seen_the_test(self) -> None:
        """What this run's own training split shares with the test was judged by its data check."""
        own = SeenImages([check.trained for check in self.checks], Parent())
        image_hashes = np.setdiff1d(self.parent.image_hashes, own.image_hashes)
        hashes = self.parent.perceptual_hashes[
            ~np.isin(as_keys(self.parent.perceptual_hashes), as_keys(own.perceptual_hashes))
        ]
        for check in self.checks:
            if seen := find_leaks(check.eval_set, check.held_out, image_hashes, hashes, self.config.data):
                who, mend = "model.pretrained", "Give that run's split.csv as --data_dir"
                if not self.parent.file:
                    who, mend = "This run", "Put back the images that it held out"
                raise UserError(
                    f"{who} trained on {len(seen):,} of the images that are held out here: "
                    f"{some_of(seen)}.\n{mend}, or set train.evaluate=false."
                )

    def check_data(self) -> None:
        refuse_faults([fault for check in self.checks for fault in check.faults])
        sides = [(check.trained, check.held_out) for check in self.checks]
        refuse_faults(leaks_between(sides, self.config.data))
        for check in self.checks:
            check.require_usable()
        if self.is_scored and len(self.parent.image_hashes):
            self._check_parent_has_not_seen_the_test()


def _check_recipe(config: Config) -> None:
    """Refuses a new run that would finish and look healthy, but not be what its recipe means."""
    model, loss, epochs = config.model, config.loss, config.train.epochs
    has_head = model.neck != "none" or model.embedding_size
    is_reached = loss.takes_logits() or loss.features == "after"
    if has_head and model.embedding == "after" and not is_reached:
        raise UserError(
            "With loss.identity_weight=0, no loss reaches the neck, and weight decay would erase it. "
            "Set loss.features=after, or model.embedding=before."
        )
    waits = {"finetune.freeze_epochs": (config.finetune.freeze_epochs, "the backbone would never thaw")}
    if config.schedule.name == "cosine":
        waits["schedule.flat_epochs"] = (config.schedule.flat_epochs, "the learning rate would never fall")
    for key, (length, outcome) in waits.items():
        if length >= epochs:
            raise UserError(f"With {key}={length:g} and train.epochs={epochs}, {outcome}. Shorten the first.")


def _check_scored_modalities(datasets: Sequence[Dataset]) -> None:
    for dataset in datasets:
        if blank := [
            each.path for each in dataset.validation + dataset.query + dataset.gallery if not each.modality
        ]:
            raise UserError(
                f"model.modality_stems needs a modality for the held-out images too: {some_of(blank)}."
            )


def _check_shares(config: Config, ranks: int) -> None:
    data, parallel = config.data, config.parallel
    # Mining on one rank needs whole identities there, and at least two.
    unit = 1 if parallel.global_mining else data.images_per_id
    unit = max(unit, 2) if config.model.modality_stems else unit  # each rank feeds both stems alike

    def divides(ids: int) -> bool:
        return ids * data.images_per_id % (ranks * unit) == 0 and (parallel.global_mining or ids >= 2 * ranks)

    if not divides(data.ids_per_batch):
        fitting = filter(divides, range(2, data.ids_per_batch + 3 * ranks))
        nearest = sorted(sorted(fitting, key=lambda ids: abs(ids - data.ids_per_batch))[:2])
        rule = "" if parallel.global_mining else ", with two or more whole identities on each"
        rule = rule or ", with an even number on each" * config.model.modality_stems
        sizes = " or ".join(
            f"data.ids_per_batch={ids} ({ids * data.images_per_id} images)" for ids in nearest
        )
        raise UserError(
            f"A batch of {data.ids_per_batch} x {data.images_per_id} = {data.batch_size} images does not "
            f"divide among {ranks} ranks{rule}. Use {sizes}."
        )
    if data.batch_size == ranks and not (
        parallel.global_neck_statistics and parallel.global_backbone_statistics
    ):
        raise UserError("Statistics on each rank need at least 2 images there. Raise data.ids_per_batch.")


def _check_identities(job: Job, ranks: int) -> None:
    count, needed = len(job.identities), job.config.data.ids_per_batch
    if count < needed:
        held_out = sum(len(identities_of(each.query + each.validation)) for each in job.datasets)
        mend = f"Set data.ids_per_batch={count} or fewer" if count >= 2 else "Add identities"
        raise UserError(
            f"Too few identities: a batch takes {needed} (data.ids_per_batch), but the data has "
            f"{count} to train on, and {held_out} held out for scoring. {mend}."
        )
    if job.config.parallel.shard_classifier and count < ranks:
        raise UserError(
            f"{count} identities cannot be sharded over {ranks} ranks. Drop parallel.shard_classifier."
        )
    if count > MOST_IDENTITIES or job.config.train.epochs * job.steps_per_epoch > MOST_STEPS:
        raise UserError(
            f"A run is limited to {MOST_STEPS:,} steps and as many identities. Check train.epochs."
        )


def prepare_job(config: Config, sources: Sequence[DataSource], output_dir: Path, ranks: int = 1) -> Job:
    run = RunFolder(output_dir)
    parent = find_parent(config, run)
    config = parent.fill(config, run.kept_settings())
    config.check_plugins()
    if not run.has_trained():
        _check_recipe(config)
        config = fit_new_schedule(config)
    elif run.config.exists():
        config = keep_stored_schedule(config, load_config(run.config))
    _check_shares(config, ranks)
    if len({each.resolve() if isinstance(each, Path) else each for each in sources}) < len(sources):
        raise UserError("The same --data_dir is given twice.")
    datasets, changes = read_datasets(run, sources, config.data)
    datasets = [
        label_shared_names(each, {s.identity for other in datasets if other is not each for s in other.train})
        for each in datasets
    ]
    job = Job(config, datasets, class_names(datasets), run, parent)
    if any(dataset.faults for dataset in datasets):
        job.check_data()  # which raises, with the images' faults as well
    _check_identities(job, ranks)
    for dataset in datasets:
        check_sampler(dataset, config.data)
    if config.model.modality_stems and job.is_scored:
        _check_scored_modalities(datasets)
    check_continues(run, config, datasets, changes)
    return job
