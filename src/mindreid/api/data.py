"""`mindreid.check_data` reads a dataset as training would, and finds all that is wrong with it."""

from dataclasses import asdict, dataclass
from json import dumps

from mindreid.api.arguments import DataLike, Overrides, PathLike, as_output
from mindreid.api.training import read_config
from mindreid.config import Config
from mindreid.data.faults import refuse_faults
from mindreid.data.formats import read_dataset
from mindreid.data.formats.records import as_source
from mindreid.data.samples import Dataset, cameras_of, identities_of
from mindreid.data.splits import split_dataset
from mindreid.evaluation.data_check import check_dataset
from mindreid.outputs import DATA_JSON


@dataclass(frozen=True)
class Counts:
    images: int
    identities: int
    cameras: int


@dataclass(frozen=True)
class DataReport:
    counts: dict[str, Counts]  # by split
    protocol: str | None  # None if nothing is held out
    grouped: int  # images that were found to share a sequence
    notes: list[str]  # allowed, but worth knowing
    faults: list[str]  # training refuses the data until these are fixed

    def raise_for_faults(self) -> None:
        refuse_faults(self.faults)

    def as_json(self) -> str:
        values = asdict(self)
        return dumps(values.pop("counts") | values, indent=2, ensure_ascii=False) + "\n"

    def __str__(self) -> str:
        lines = [f"{'split':<12}{'images':>12}{'identities':>12}{'cameras':>12}"]
        lines += [
            f"{name:<12}{row.images:>12,}{row.identities:>12,}{row.cameras:>12,}"
            for name, row in self.counts.items()
        ]
        lines.append(f"Protocol: {self.protocol or 'none, as nothing is held out'}.")
        return "\n".join(lines + [f"Note: {note}" for note in self.notes])


def _counts(dataset: Dataset) -> dict[str, Counts]:
    gallery = (
        dataset.train if dataset.train_is_gallery and dataset.query else dataset.gallery or dataset.query
    )
    splits = dict(dataset.splits()) | {"gallery": gallery, "unlabelled": dataset.unlabelled}
    return {
        name: Counts(len(samples), len(identities_of(samples)), len(cameras_of(samples)))
        for name, samples in splits.items()
        if samples or name not in ("validation", "unlabelled")
    }


def check_data(
    data_dir: DataLike,
    *,
    config: PathLike | Config | None = None,
    overrides: Overrides = None,
    json: PathLike | None = None,
) -> DataReport:
    """This counts the images of each split and lists the faults. Faults are returned, not raised."""
    data, output = read_config(config or Config(), overrides).data, as_output(json)
    DATA_JSON.claim(output)
    dataset = split_dataset(read_dataset(as_source(data_dir), data), data)
    scored = bool(dataset.query or dataset.validation)
    check = check_dataset(dataset, data, scored, survey=True)
    report = DataReport(
        _counts(dataset),
        check.eval_set.protocol if scored else None,
        check.grouped,
        check.notes + (check.eval_set.caveats if scored else []),
        check.faults,
    )
    if output:
        DATA_JSON.write_text(output, report.as_json())
    return report
