"""The words that people use for splits and modalities, in folder names and manifests alike."""

from pathlib import Path

from mindreid.data.samples import Dataset, Sample

SPLITS = {
    "train": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "query": "query",
    "gallery": "gallery",
    "test": "test",
}
MODALITY_WORDS = {
    "": "",
    "visible": "visible",
    "rgb": "visible",
    "infrared": "infrared",
    "ir": "infrared",
    "thermal": "infrared",
}


def assemble(root: Path, splits: dict[str, list[Sample]], faults: list[str]) -> Dataset:
    """`test` is the gallery where there are queries, and is matched against itself where there are none."""
    train, validation, query, gallery, test = (
        splits.get(name, []) for name in dict.fromkeys(SPLITS.values())
    )
    if test and gallery:
        faults.append("There is both a test and a gallery split. Keep the one to search in.")
    elif test:
        query, gallery = (query, test) if query else (test, [])
    elif bool(query) != bool(gallery):
        faults.append(
            f"There is no {'gallery' if query else 'query'} split. "
            "Add it, or call the other one 'test' to match its images against each other."
        )
    return Dataset(root, train, query, gallery, validation, faults=tuple(faults))
