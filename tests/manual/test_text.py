"""What can be checked without running a page. This covers the blocks that are not run, too."""

import re
import runpy
from itertools import takewhile

import pytest

from mindreid.cli.parsing import parse_arguments
from mindreid.config import load_config
from mindreid.config.shipped import shipped_recipes
from tests.manual.pages import BLOCK, CHINESE_README, PAGES, blocks_of, released_page
from tests.support import REPO

each_page = pytest.mark.parametrize("page", [*PAGES, CHINESE_README], ids=lambda page: page.name)


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def mindreid_words(words):
    """What a command line passes to `mindreid`, if it calls it."""
    line = list(takewhile(lambda word: word not in ("|", ">", "&&"), words))
    for index, word in enumerate(line):
        if word == "mindreid" and all("=" in earlier for earlier in line[:index]):
            return line[index + 1 :]
        if called := re.fullmatch(r"(train|eval|export)\.py|scripts/run_\w*?(train|eval|export)\.sh", word):
            flags = [place for place in range(index, len(line)) if line[place].startswith("--")]
            return [called[1] or called[2], *line[flags[0] :]] if flags else None
    return None


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"


@each_page
def test_flags_and_recipe_keys_exist(page):
    recipes = shipped_recipes()
    for block in blocks_of(page):
        assert block.language in ("bash", "python", "yaml", "csv", "json", "text", "mermaid", "")
        for words in filter(None, map(mindreid_words, block.commands())):
            if {"--help", "--version"} & set(words):
                continue
            arguments = parse_arguments(words)
            if arguments.command == "train":
                load_config(recipes.get(arguments.config.stem, recipes["resnet50"]), arguments.overrides)


def test_the_commands_of_release_0_2_still_parse():
    pages = "ascend clusters data deployment evaluation migration monitoring performance recipes training"
    for name in ("README.md", *(f"docs/{page}.md" for page in pages.split())):
        test_flags_and_recipe_keys_exist(released_page(name))


@each_page
def test_keys_in_the_prose_exist(page):
    known = load_config(shipped_recipes()["resnet50"]).flat()
    sections = "|".join({key.partition(".")[0] for key in known})
    text = prose(page)
    if page.name == "migration.md":  # a table's first column has the other project's keys
        text = re.sub(r"(?m)^\|[^|]*\|", "", text)
    files = r"(?:py|safetensors|onnx|mindir|yaml)\b"
    assert set(re.findall(rf"[` ]((?:{sections})\.(?!{files})[a-z_0-9]+)[`=]", text)) <= set(known)


def test_the_chinese_readme_has_the_same_commands():
    english, chinese = (
        [block.commands() for block in blocks_of(page)] for page in (PAGES[0], CHINESE_README)
    )
    assert chinese == english


def test_the_configuration_page_is_current():
    writer = runpy.run_path(str(REPO / "docs/write_configuration.py"))
    assert writer["PAGE"].read_text() == writer["page"]()
