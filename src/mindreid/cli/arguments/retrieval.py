"""The commands that score and search."""

from mindreid.cli.arguments.common import AddCommand, add_checkpoint, add_data, add_device, user_path


def add_retrieval_commands(command: AddCommand) -> None:
    evaluate = command("eval", "Score a model: rank-1, 5 and 10, mAP and mINP.")
    add_checkpoint(evaluate)
    add_data(evaluate)
    evaluate.add_argument("--json", type=user_path, help="also write the scores to this file")
    add_device(evaluate)
