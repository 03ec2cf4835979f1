"""These decorators add a backbone, a loss or a dataset layout. docs/extending.md shows them in use."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

from mindreid.config.learning import BUILT_IN_LOSSES
from mindreid.errors import UserError
from mindreid.registry import BACKBONES, LAYOUTS, LOSSES
from mindreid.registry.specs import BackboneSpec, LayoutSpec, LossSpec, PlainBackbone, Pretrained, Weights

Registered = TypeVar("Registered")

_LOSS_FIELDS = ("index", "camera", "modality")


def register_backbone(
    name: str, *, weights: Sequence[Pretrained] = (), rename: Callable[[Weights], Weights] | None = None
) -> Callable[[Registered], Registered]:
    """Makes `model.backbone=NAME` call the decorated function, which takes the recipe and returns a Cell.

    The Cell takes normalised NCHW images and returns an NCHW feature map. Further parameters of the function
    are the keys of `model.options`. `weights` lists pretrained weights, and `rename` gives a file's arrays
    the names of the Cell's parameters. A `BackboneSpec` may stand in place of the function.
    """

    def register(make: Any) -> Any:
        is_spec = isinstance(make, BackboneSpec)
        spec = make if is_spec else PlainBackbone(make=make, weights=tuple(weights), rename=rename)
        BACKBONES.add(name, spec, BACKBONES.built_in())
        return make

    return register


def register_loss(
    name: str, *, takes: Literal["features", "logits"] = "features", batch_fields: Sequence[str] = ()
) -> Callable[[Registered], Registered]:
    """Makes `loss.extra.NAME` call the decorated function, which takes the recipe and returns a Cell.

    The Cell is called with the features or the logits, the labels, and each of `batch_fields`. It returns one
    number, and may have parameters. The function is given `classes` and `width`, the features' length, if it
    has parameters of those names. Its further parameters are the options under `loss.extra.NAME`.
    """
    if takes not in ("features", "logits"):
        raise UserError(f"A loss takes 'features' or 'logits', not {takes!r}.")
    if not set(batch_fields) <= set(_LOSS_FIELDS):
        raise UserError(f"batch_fields must be a list of names among {', '.join(_LOSS_FIELDS)}.")

    def register(make: Any) -> Any:
        LOSSES.add(name, LossSpec(make, takes, tuple(batch_fields)), BUILT_IN_LOSSES)
        return make

    return register


def register_dataset(name: str, *, marks: str | Sequence[str] = ()) -> Callable[[Registered], Registered]:
    """Makes `data.layout=NAME` call the decorated function, which takes a folder and yields its images.

    Each image is a dict with the columns of a manifest. A folder that holds any of the paths in `marks` is
    recognised without `data.layout`. The function's further parameters are the keys of `data.options`.
    """

    def register(read: Any) -> Any:
        spec = LayoutSpec(name, read, (marks,) if isinstance(marks, str) else tuple(marks))
        LAYOUTS.add(name, spec, LAYOUTS.built_in())
        return read

    return register
