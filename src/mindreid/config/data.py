"""The `data` section of a recipe."""

import codecs
import re
from typing import Annotated, Literal

from pydantic import Field, field_validator

from mindreid.config.section import Fraction, Natural, Options, Section, Side

FOLDER_LEVELS = ("identity", "camera", "sequence", "modality", "ignore")
PATTERN_FIELD = re.compile(r"(\{[^{}]*\}|\*)")


class DataConfig(Section):
    image_size: tuple[Side, Side] = (256, 128)
    """Height and width that every image is resized to."""
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"
    """Pillow's filter for resizing."""
    deep_images: Literal["stretch", "full_range"] = "stretch"
    """For 16-bit and float images: black to white is each one's own range, or its type's `full_range`."""
    ids_per_batch: Annotated[int, Field(ge=2, le=16384)] = 16
    """Distinct identities in a batch, over all ranks."""
    images_per_id: Annotated[int, Field(ge=1, le=1024)] = 4
    """Images of each identity in a batch. An identity with fewer repeats some."""
    sampler: Literal["identity", "camera", "modality"] = "identity"
    """`camera` draws an identity's images from its cameras in turn, and `modality` half from each."""
    layout: str | None = None
    """The layout of a data folder, such as one that a [plugin](extending.md) adds. `null` recognises it."""
    options: Options = Field(default_factory=dict)
    """The options of `data.layout`, such as `data.options.year=2024`."""
    folders: str | None = None
    """What each level of a deeper tree means, such as `identity/sequence`."""
    pattern: str | None = None
    """The fields of a file's name, such as `{identity}_cam{camera}_*`. `*` alone reads nothing from names."""
    exclude: tuple[str, ...] | str = ()
    """Files and folders to leave out, such as `*_mask.png` or `[masks, "*.tif"]`."""
    unlabelled: tuple[str | int, ...] | None = None
    """The identities that mark an unlabelled image, in place of `unknown`, `-1` and their like."""
    encoding: str | None = None
    """The encoding of a manifest that is not in UTF-8 or UTF-16, such as `cp1252`."""
    variant: str | int | None = None
    """CUHK03-NP's `detected` or `labeled`, the test size of VehicleID or VeRi-Wild, or RegDB's trial."""
    test_fraction: Fraction = 0.25
    """Share of the identities held out for the test, when the data has no split."""
    validation_fraction: Annotated[float, Field(ge=0, lt=1)] = 0
    """Share of the training identities held out for validation."""
    split_seed: Natural = 0
    """Chooses the identities for both."""
    train_on_all: bool = False
    """Trains on the test images too, which leaves no test to score."""
    score_on: Literal["auto", "test", "validation"] = "auto"
    """`auto` scores a run on its validation split if it has one, and `eval.py` on the test split."""
    match_same_camera: bool = False
    """Counts an image from the query's own camera as a match."""
    burst_seconds: Natural = 60
    """Photos of one individual taken this close together, by EXIF, are one sequence. 0 ignores the times."""
    near_duplicates: bool = True
    """Near-duplicates of one individual are one sequence, and a re-saved copy across a split is a leak."""
    skip_unreadable: bool = False
    """Goes on without images that are missing or damaged."""
    workers: Annotated[int, Field(ge=0, le=256)] = 2
    """Threads that prepare batches ahead, on each rank. They never change a result."""
    cache_mb: Natural = 16384
    """Room in the temporary folder for decoded training images, shared by the ranks of a host."""

    @property
    def batch_size(self) -> int:
        return self.ids_per_batch * self.images_per_id

    @field_validator("layout")
    @classmethod
    def _in_small_letters(cls, name: str | None) -> str | None:
        return name and name.lower()

    @field_validator("folders")
    @classmethod
    def _names_levels(cls, text: str | None) -> str | None:
        if text is None:
            return None
        levels = [level.strip() for level in text.lower().replace("\\", "/").strip("/").split("/")]
        if "identity" not in levels or not set(levels) <= set(FOLDER_LEVELS):
            raise ValueError(
                f"each level must be one of {', '.join(FOLDER_LEVELS)}, and one must be identity"
            )
        return "/".join(levels)

    @field_validator("pattern")
    @classmethod
    def _names_fields(cls, text: str | None) -> str | None:
        if text is None:
            return None
        pieces = PATTERN_FIELD.split(text.replace("\\", "/").strip("/"))
        if not {field.strip("{}").lower() for field in pieces[1::2]} <= {*FOLDER_LEVELS, "*"}:
            raise ValueError(f"each field in braces must be one of {', '.join(FOLDER_LEVELS)}")
        if len(pieces) == 1 or not all(pieces[2:-1:2]):
            raise ValueError("it needs fields with text between them, as in {identity}_cam{camera}_*")
        return "".join(pieces)

    @field_validator("encoding")
    @classmethod
    def _names_encoding(cls, name: str | None) -> str | None:
        if name is None:
            return None
        try:
            "a".encode(name)  # which codecs that are not for text, such as zip, refuse
        except LookupError:
            raise ValueError("it must be an encoding that Python knows, such as cp1252 or gbk") from None
        return codecs.lookup(name).name
