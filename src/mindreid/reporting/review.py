"""A page of pictures side by side, for a person to confirm what the model says."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from mindreid.reporting.html import Page

MOST_STRIPS = 200  # in a section; the command's table has the rest


class Tile(NamedTuple):
    path: str
    box: Sequence[int] | None = None
    heading: str = ""  # a word or two in bold, such as "query"
    name: str = ""  # the individual's
    caption: str = ""  # such as a similarity
    kind: Literal["query", "right", "wrong", "plain"] = "plain"  # a query stays in view as its strip scrolls


class Strip(NamedTuple):
    """One case: a sentence above a row of pictures."""

    text: str
    tiles: Sequence[Tile]


class Section(NamedTuple):
    title: str
    strips: Sequence[Strip]  # the most doubtful first
    note: str = ""
    total: int = 0  # how many cases there are, if the caller gives only the first


class ReviewPage(Page):
    def __init__(self, command: str) -> None:
        super().__init__(command, "review.html")

    def write(
        self,
        path: Path,
        title: str,
        sections: Sequence[Section],
        notes: Sequence[str] = (),
        caveats: Sequence[str] = (),
    ) -> None:
        """Sections without strips are left out."""
        shown = [
            each._replace(strips=each.strips[:MOST_STRIPS], total=max(each.total, len(each.strips)))
            for each in sections
            if each.strips
        ]
        self.render(path, {}, title=title, sections=shown, notes=notes, caveats=caveats)
