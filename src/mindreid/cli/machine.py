"""This module declares `doctor`, which prints a Markdown table for a bug report, and `launch`."""

import logging
from argparse import REMAINDER, Namespace

from mindreid.cli.console import show_error
from mindreid.cli.flags import Commands, add_device, user_path
from mindreid.cli.scoring import eval_options
from mindreid.errors import UserError

log = logging.getLogger(__name__)


def _row(name: str, result: str, detail: str) -> None:
    log.info("| %-48s | %-7s | %s |", name, result, " ".join(detail.replace("|", "/").split())[:400])


def _doctor(arguments: Namespace) -> None:
    from mindreid.api.doctor import run_doctor

    findings = run_doctor(arguments.device_target, arguments.device_id)
    _row("Check", "Result", "Detail")
    _row("---", "---", "---")
    for finding in findings:
        _row(*finding)


def _launch(arguments: Namespace) -> int:
    from mindreid.api.evaluation import prepare_evaluation
    from mindreid.api.launching import choose_cluster, launch, launch_training

    argv, inner = arguments.argv, arguments.parse(arguments.argv)
    if inner.command == "launch":
        raise UserError("Give the command to launch, such as train, and 'launch' only once.")
    target = getattr(inner, "device_target", None)
    cluster = choose_cluster(inner.command, arguments.ranks, arguments.rank_table, target)
    logging.getLogger("mindreid").setLevel(logging.ERROR)  # the ranks will say the same again
    if inner.command == "train":
        status, advice = launch_training(
            argv, cluster, target, inner.config, inner.overrides, inner.data_dir, inner.output_dir
        )
        if advice:
            show_error(advice)
        return status
    if inner.command == "eval" and cluster.size > 1:
        if inner.features:
            raise UserError("--features is scored by one process. Run eval.py without ranks.")
        eval_options(inner)
        prepare_evaluation(inner.checkpoint, inner.data_dir, inner.protocol, inner.overrides, inner.json)
    return launch(argv, cluster, target, getattr(inner, "checkpoint", None))


def declare(commands: Commands) -> None:
    add_device(commands.add("doctor", "Check this machine by really training and exporting on it.", _doctor))

    summary = "Run a command on N ranks with a log for each, as the scripts do."
    launch = commands.add("launch", summary, _launch)
    launch.add_argument("--rank_table", type=user_path, help="start the ranks from this Ascend rank table")
    launch.add_argument("--ranks", type=int, metavar="N", help="ranks on this node; default: one, alone")
    launch.add_argument("argv", nargs=REMAINDER, metavar="COMMAND ...")
