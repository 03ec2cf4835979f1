"""Refuses a new run that would finish and look healthy, but not be what its recipe means."""

from collections.abc import Sequence

from mindreid.config import Config
from mindreid.data.samples import Dataset
from mindreid.errors import UserError, some_of


def check_recipe(config: Config) -> None:
    model, loss, epochs = config.model, config.loss, config.train.epochs
    has_head = model.neck != "none" or model.embedding_size
    is_reached = loss.identity_weight or loss.focal_weight or loss.features == "after"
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


def check_scored_modalities(datasets: Sequence[Dataset]) -> None:
    for dataset in datasets:
        if blank := [
            each.path for each in dataset.validation + dataset.query + dataset.gallery if not each.modality
        ]:
            raise UserError(
                f"model.modality_stems needs a modality for the held-out images too: {some_of(blank)}."
            )
