"""A scores file is an `Evaluation` as JSON, with the main figures at the top level."""

import json
from dataclasses import asdict
from pathlib import Path

from mindreid.errors import UserError
from mindreid.retrieval.result import Evaluation
from mindreid.storage.migrations import SCORES_FORMAT


def scores_json(result: Evaluation) -> str:
    """Each key gets one line, because the curves are long."""
    details = {key: value for key, value in vars(result).items() if key != "scores"}
    values = asdict(result.scores) | SCORES_FORMAT.stamp | details
    lines = (f'  "{key}": {json.dumps(value, default=asdict)}' for key, value in values.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def read_scores(path: Path) -> Evaluation:
    """A key that an earlier release did not write takes its default."""
    from pydantic import TypeAdapter  # which is slow to import, and writing does not need it

    try:
        values = dict(json.loads(path.read_bytes()))
        SCORES_FORMAT.refuse_newer(path, values)
        return TypeAdapter(Evaluation).validate_python(values | {"scores": values})
    except (RecursionError, TypeError, ValueError):
        raise UserError(f"{path} is damaged, or is not the JSON of `mindreid eval`.") from None
