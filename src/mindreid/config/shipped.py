"""The recipes that come with mindreid."""

from pathlib import Path

from mindreid.errors import UserError

_PACKAGE = Path(__file__).parents[1]


def shipped_recipes() -> dict[str, Path]:
    """Returns them by name. A wheel has them inside the package, and a checkout in configs/."""
    folder = _PACKAGE / "recipes" if (_PACKAGE / "recipes").is_dir() else _PACKAGE.parents[1] / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_recipe(given: Path, folder: Path = Path()) -> Path:
    """The file `given` in `folder`. Failing that, `resnet50`, `resnet50.yaml` and `configs/resnet50.yaml` all
    name the shipped recipe, so that a command from the manual works outside the checkout."""
    if (folder / given).is_file():
        return folder / given
    shipped, name = shipped_recipes(), given.name.removesuffix(".yaml")
    if given.parent in (Path(), Path("configs")) and name in shipped:
        return shipped[name]
    raise UserError(f"There is no recipe at {folder / given}. The shipped ones are {', '.join(shipped)}.")
