"""Names an unsupported Python or a missing package at once. It must itself run on any Python 3."""

import re
import sys
from pathlib import Path


def python_faults() -> "list[str]":
    if (3, 10) <= sys.version_info[:2] <= (3, 12):
        return []
    return [f"mindreid needs Python 3.10, 3.11 or 3.12, as MindSpore does. This is {sys.version.split()[0]}."]


def package_faults() -> "list[str]":
    from importlib import metadata

    try:
        from packaging.requirements import Requirement
    except ImportError:
        return ["mindspore is not installed, or lacks its own dependency, packaging."]
    project = (Path(__file__).parents[1] / "pyproject.toml").read_text()
    listed = project.partition("\ndependencies = [")[2].partition("\n]")[0]  # Python 3.10 has no TOML reader
    faults = []
    for wanted in map(Requirement, re.findall(r'"(.+?)"', listed)):
        try:
            version = metadata.version(wanted.name)
        except metadata.PackageNotFoundError:
            faults.append(f"{wanted.name} is not installed. mindreid needs {wanted}.")
            continue
        if not wanted.specifier.contains(version, prereleases=True):
            faults.append(f"{wanted.name} {version} is not supported. mindreid needs {wanted}.")
    return faults


if __name__ == "__main__":
    found = python_faults() or ([] if "--python-only" in sys.argv else package_faults())
    if found:
        print(
            f"Error: {sys.executable} will not do. Set PYTHON to one that will.",
            *found,
            sep="\n",
            file=sys.stderr,
        )
        sys.exit(2)
