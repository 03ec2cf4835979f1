"""Writes configuration.md from the typed recipe. A test fails when the two differ."""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from mindreid.config import Config

PAGE = Path(__file__).with_name("configuration.md")
INTRODUCTION = """# Configuration

A recipe is a YAML file of the sections below. `base: other.yaml` starts from another recipe, and trailing
`key=value` words override both, as in `optimizer.lr=3e-4` or `data.image_size=[384,128]`. An unknown or
repeated key is an error. Batch sizes are global, over all ranks. Each run saves the result as `config.yaml`.

`python docs/write_configuration.py` writes this page from `src/mindreid/config/`.
"""


def page() -> str:
    lines, defaults = [INTRODUCTION], Config().flat()
    for name, section in Config():
        lines += [f"## {name}\n", "| Key | Default | Meaning |", "|---|---|---|"]
        for key, field in type(section).model_fields.items():
            choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
            listed = f" One of {', '.join(f'`{choice}`' for choice in choices)}." if choices else ""
            default = json.dumps(defaults[f"{name}.{key}"]).strip('"')
            lines.append(f"| `{name}.{key}` | `{default}` | {' '.join(field.description.split())}{listed} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page())
