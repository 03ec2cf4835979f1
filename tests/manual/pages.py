"""The manual's pages and their code blocks."""

import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import REPO

CHINESE_README = REPO / "README_CN.md"
PAGES = [REPO / name for name in ("README.md", "CHANGELOG.md", "CONTRIBUTING.md")]
PAGES += sorted(REPO.glob("docs/*.md"))

BLOCK = re.compile(r"(?ms)^(<!-- not run: [^\n]+ -->\n+)?^```(\w*)\n(.*?)^```$")


@dataclass(frozen=True)
class Block:
    language: str
    code: str
    is_run: bool

    def commands(self) -> list[list[str]]:
        """Each line's words, without its comment."""
        lines = self.code.replace("\\\n", " ").splitlines() if self.language == "bash" else []
        return [words for line in lines if (words := shlex.split(line, comments=True))]


def released_page(name: str) -> Path:
    """This saves a page of release 0.2's manual in the working directory."""
    shown = subprocess.run(["git", "show", f"a38f568:{name}"], cwd=REPO, capture_output=True)
    if shown.returncode:
        pytest.skip("release 0.2 is not in this checkout's git history")
    page = Path(f"released-{Path(name).name}")
    page.write_bytes(shown.stdout)
    return page


def blocks_of(page: Path) -> list[Block]:
    return [
        Block(language, code, is_run=language in ("bash", "python") and not excuse)
        for excuse, language, code in BLOCK.findall(page.read_text())
    ]
