"""This module declares `train`, `data` and `demo`."""

import logging
from argparse import Namespace

import mindreid
from mindreid.cli.flags import (
    DATA,
    Commands,
    add_device,
    add_overrides,
    output_file,
    output_folder,
    running,
    user_path,
)

log = logging.getLogger(__name__)

_EXAMPLE = "data.folders=identity/sequence"


def _train(arguments: Namespace) -> None:
    run = mindreid.train(arguments.config, arguments.data_dir, arguments.output_dir, **running(arguments))
    for source, result in zip(arguments.data_dir, run.scores, strict=False):
        log.info("Score on %s:\n%s", source, result)


def _data(arguments: Namespace) -> None:
    report = mindreid.check_data(
        arguments.data_dir, config=arguments.config, overrides=arguments.overrides, json=arguments.json
    )
    log.info("%s", report)
    report.raise_for_faults()
    log.info("No faults.")


def _demo(arguments: Namespace) -> None:
    from mindreid.api.demo import run_demo

    page = run_demo(arguments.output_dir, arguments.device_target, arguments.device_id)
    log.info("Open %s in a browser.", page)


def declare(commands: Commands) -> None:
    train = commands.add("train", "Train a model, or continue its run, and score it.", _train)
    summary = "a recipe's file, or a shipped one's name, such as resnet50"
    train.add_argument("--config", type=user_path, required=True, help=summary)
    summary = f"{DATA}; repeat it to train on several"
    train.add_argument("--data_dir", type=user_path, required=True, action="append", help=summary)
    train.add_argument("--output_dir", type=output_folder, required=True, help="the run's folder")
    add_overrides(train, _EXAMPLE)
    add_device(train)

    data = commands.add("data", "Count a dataset's images, and find all that is wrong with it.", _data)
    data.add_argument("--data_dir", type=user_path, required=True, help=DATA)
    data.add_argument("--config", type=user_path, help="take the data settings from this recipe")
    data.add_argument("--json", type=output_file, help="also write the counts and faults to this file")
    add_overrides(data, _EXAMPLE)

    demo = commands.add("demo", "Train, score and export a model on generated pedestrians.", _demo)
    demo.add_argument("--output_dir", type=output_folder, help="default: a new folder under ./demo")
    add_device(demo)
