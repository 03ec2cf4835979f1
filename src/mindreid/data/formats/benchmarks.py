"""This module reads the standard benchmarks, each as it unpacks."""

import logging
import re
from collections.abc import Callable, Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any

from mindreid.config.data import DataConfig
from mindreid.data.formats.lists import listed, official_draws, read_list, variant
from mindreid.data.formats.tracks import read_mars
from mindreid.data.formats.tree import exclusion, images_below, subfolders, without_excluded
from mindreid.data.samples import Dataset, Sample
from mindreid.data.splits import seeded_order
from mindreid.errors import UserError
from mindreid.registry import LAYOUTS, LayoutSpec

log = logging.getLogger(__name__)

_NUMBERED_NAME = re.compile(r"(-?\d+)_c(\d+)", re.IGNORECASE)
# Training and query images of Market-1501, CUHK03-NP (two), MSMT17, VeRi-776, SYSU-MM01, RegDB, VehicleID
# and VeRi-Wild.
_PUBLISHED_SIZES = {
    (12936, 3368),
    (7365, 1400),
    (7368, 1400),
    (30248, 11659),
    (37778, 1678),
    (34167, 3803),
    (2060 * 2, 2060),
    *((113346, images - ids) for images, ids in ((6493, 800), (13377, 1600), (19777, 2400))),
    *((277797, queries) for queries in (3000, 5000, 10000)),
}


def _one_of_each(samples: list[Sample], group: Callable[[Sample], Hashable], seed: int) -> set[Sample]:
    shuffled = sorted(samples, key=lambda sample: seeded_order(seed, sample.path))
    return set({group(sample): sample for sample in shuffled}.values())


def with_distractor(dataset: Dataset) -> Dataset:
    """Identity 0 stands for Market-1501's distractors, unless it is trained on or searched for."""
    is_person = any(
        sample.identity == "0000" for sample in dataset.train + dataset.query + dataset.validation
    )
    return dataset if is_person else replace(dataset, distractor="0000")


def as_benchmark(dataset: Dataset) -> Dataset:
    is_whole = (len(dataset.train), len(dataset.query)) in _PUBLISHED_SIZES
    return replace(dataset, published=dataset.published or is_whole)


def _numbered(root: Path, data: DataConfig, *names: str) -> Dataset:
    """Reads three folders of files named `0001_c1...`. Identity -1 is junk."""
    present, faults, junk = subfolders(root), [], 0
    is_excluded = exclusion(data)
    splits: list[list[Sample]] = [[] for _ in names]
    for name, samples in zip(names, splits, strict=True):
        for path in images_below(root, present[name]) if name in present else ():
            if not (match := _NUMBERED_NAME.match(path.rpartition("/")[2])):
                fault = f"{path} is not named as IDENTITY_cCAMERA..., like 0001_c1s1_001051_00.jpg."
                faults += [] if is_excluded(path) else [fault]
            elif int(match[1]) == -1:
                junk += 1
            else:
                samples.append(Sample(path, f"{int(match[1]):04d}", str(int(match[2]))))
    for name, samples in zip(names, splits, strict=True):
        if not samples and (name in present or (name != names[0] and (splits[1] or splits[2]))):
            faults.append(f"There are no images in {root / name}.")
    if junk:
        log.info("Junk images, of identity -1, that the protocol drops: %d.", junk)
    return with_distractor(Dataset(root, splits[0], splits[1], splits[2], faults=tuple(faults)))


def _market(root: Path, data: DataConfig) -> Dataset:
    return _numbered(root, data, "bounding_box_train", "query", "bounding_box_test")


def _veri(root: Path, data: DataConfig) -> Dataset:
    return _numbered(root, data, "image_train", "image_query", "image_test")


def _cuhk03(root: Path, data: DataConfig) -> Dataset:
    present = [name for name in ("detected", "labeled") if (root / name).is_dir()]
    return _market(
        root / variant(data, present, "CUHK03-NP's boxes", present[0] if len(present) == 1 else None), data
    )


def _msmt17(root: Path, data: DataConfig) -> Dataset:
    def read(name: str, side: str) -> list[Sample]:
        folder = f"mask_{side}_v2" if (root / f"mask_{side}_v2").is_dir() else side

        def parse(path: str, label: str) -> Sample:  # both sides count their identities from 0
            return Sample(f"{folder}/{path}", f"{side}-{int(label):04d}", str(int(path.split("_")[2])))

        return listed(root / f"list_{name}.txt", parse)

    train, query, gallery = read("train", "train"), read("query", "test"), read("gallery", "test")
    return Dataset(root, train, query, gallery, spare=read("val", "train"))


def _vehicle_id(root: Path, data: DataConfig) -> Dataset:
    def read(name: str) -> list[Sample]:
        return listed(
            root / "train_test_split" / name, lambda stem, label: Sample(f"image/{stem}.jpg", label)
        )

    sizes = sorted(
        (path.stem.split("_")[2] for path in root.glob("train_test_split/test_list_*.txt")), key=len
    )
    if not sizes:
        raise UserError(f"{root}/train_test_split has no test list, such as VehicleID's test_list_800.txt.")
    test = read(f"test_list_{variant(data, sizes, 'the identities in the test list', 800)}.txt")
    drawn = _one_of_each(test, lambda sample: sample.identity, data.split_seed)
    query, gallery = [s for s in test if s not in drawn], [s for s in test if s in drawn]
    return Dataset(root, read("train_list.txt"), query, gallery, protocol="vehicleid")


def _veri_wild(root: Path, data: DataConfig) -> Dataset:
    """The lists have `vehicle/image`, with the cameras apart. Later ones add a label and a camera."""
    lists, cameras = root / "train_test_split", {}
    if (lists / "vehicle_info.txt").is_file():
        rows = (line.split(";") for line in read_list(lists / "vehicle_info.txt").splitlines())
        cameras = {row[0].strip().removesuffix(".jpg"): row[1].strip() for row in rows if len(row) > 1}

    def parse(path: str, label: str = "", camera: str = "") -> Sample:
        vehicle, _ = (stem := path.removesuffix(".jpg")).split("/")
        return Sample(f"images/{stem}.jpg", vehicle, cameras.get(stem, camera))

    def read(*names: str) -> list[Sample]:
        paths = [lists / f"{name}.txt" for name in names]
        return listed(next(filter(Path.is_file, paths), paths[0]), parse)

    sizes = [size for size in (3000, 5000, 10000) if any(lists.glob(f"test_{size}*.txt"))] or [3000]
    test = f"test_{variant(data, sizes, 'the identities in the test list', sizes[0])}"
    train, gallery = read("train_list", "train_list_start0"), read(test, f"{test}_id")
    query = read(f"{test}_query", f"{test}_id_query")
    lacking = [sample.path for sample in query + gallery if not sample.camera]
    caveat = (
        f"VeRi-Wild's protocol needs the cameras in vehicle_info.txt, and {len(lacking):,} images have none."
    )
    return Dataset(root, train, query, gallery, caveats=(caveat,) if lacking else ())


def _sysu(root: Path, data: DataConfig) -> Dataset:
    samples = [
        Sample(path, path.split("/")[1], str(camera), modality="infrared" if camera in (3, 6) else "visible")
        for camera in range(1, 7)
        for path in images_below(root, f"cam{camera}")
    ]

    def of(*lists: str) -> list[Sample]:
        text = " ".join(read_list(root / "exp" / f"{name}_id.txt") for name in lists)
        identities = {number.zfill(4) for number in re.findall(r"\d+", text)}
        return [sample for sample in samples if sample.identity in identities]

    query, visible = ([s for s in of("test") if s.modality == kind] for kind in ("infrared", "visible"))
    drawn = _one_of_each(visible, lambda sample: (sample.identity, sample.camera), data.split_seed)
    gallery, undrawn = [s for s in visible if s in drawn], [s for s in visible if s not in drawn]
    train, draws = of("train", "val"), official_draws(root, visible)
    return Dataset(root, train, query, gallery, protocol="sysu-all-single", undrawn=undrawn, draws=draws)


def _regdb(root: Path, data: DataConfig) -> Dataset:
    trial = variant(data, range(1, 11), "RegDB's trial", 1)

    def read(side: str, camera: str) -> list[Sample]:
        modality = "infrared" if camera == "thermal" else "visible"
        return listed(
            root / "idx" / f"{side}_{camera}_{trial}.txt",
            lambda path, label: Sample(
                path, f"regdb{trial}-{side}-{int(label):03d}", camera, modality=modality
            ),
        )

    train = read("train", "visible") + read("train", "thermal")
    caveats = (f"RegDB trial {trial}. Published scores average ten trials, each with a model of its own.",)
    query, gallery = read("test", "visible"), read("test", "thermal")
    return Dataset(
        root, train, query, gallery, family="regdb", caveats=caveats, protocol="regdb-visible-thermal"
    )


LAYOUTS.add_built_in(
    {
        "market1501": LayoutSpec(
            "Market-1501's layout", _market, ("bounding_box_train", "bounding_box_test")
        ),
        "cuhk03": LayoutSpec(
            "CUHK03-NP", _cuhk03, ("detected/bounding_box_train", "labeled/bounding_box_train")
        ),
        "msmt17": LayoutSpec("MSMT17", _msmt17, ("list_gallery.txt",)),
        "veri776": LayoutSpec("VeRi-776", _veri, ("image_train", "image_query")),
        "veri_wild": LayoutSpec(
            "VeRi-Wild",
            _veri_wild,
            tuple(f"train_test_split/{name}.txt" for name in ("vehicle_info", "test_3000", "test_3000_id")),
        ),
        "mars": LayoutSpec("MARS", read_mars, ("info/tracks_train_info.mat", "bbox_train")),
        "vehicleid": LayoutSpec("VehicleID", _vehicle_id, ("train_test_split/train_list.txt",)),
        "sysu_mm01": LayoutSpec("SYSU-MM01", _sysu, ("exp/test_id.txt",)),
        "regdb": LayoutSpec("RegDB", _regdb, ("idx/train_thermal_1.txt",)),
    }
)


def finish_benchmark(dataset: Dataset, data: DataConfig) -> Dataset:
    """Applies data.exclude, and marks a dataset of a published size."""
    parts = {name: getattr(dataset, name) for name in ("train", "query", "gallery", "spare", "undrawn")}
    kept: dict[str, Any] = without_excluded(parts, data)
    dataset = as_benchmark(replace(dataset, **kept, published=dataset.published and kept == parts))
    if dataset.spare and not data.train_on_all:
        log.info("Its protocol leaves out %d images. data.train_on_all=true uses them.", len(dataset.spare))
    return dataset
