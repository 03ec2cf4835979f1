"""Images that are missing or damaged, before a run and during one."""

import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from mindreid.api.images import gather_images
from mindreid.config.data import DataConfig
from mindreid.data.faults import refuse_faults
from mindreid.data.images import load_image
from mindreid.data.loader import Loader, Lookahead
from mindreid.errors import UserError
from mindreid.storage.model import SavedModel
from mindreid.training.job import prepare_job
from tests.support import make_tree, tiny_config

SKIP = "data.skip_unreadable=true"


def job_with(*words):
    job = prepare_job(tiny_config(*words), [Path("d")], Path("run"))
    job.check_data()
    return job


@pytest.fixture
def begun():
    """A job that has saved a model."""
    make_tree(Path("d"), *(f"cow {who}/{shot}.jpg" for who in range(8) for shot in range(3)))
    job = job_with()
    job.run.path.mkdir()
    job.run.begin(job.config, job.datasets, 0)
    SavedModel({}, job.config, job.identities, 1, job.seen.image_hashes).save(job.run.model)
    return job


def test_a_few_faults_of_each_kind_are_shown_with_a_count():
    faults = [
        f"Bella the {word}/a b{n}.jpg does not exist." for n in range(1640) for word in ("old", "young")
    ]
    faults += [f"m.csv, row {n}: the split 'fold {'x' * n}' is not one of train, test." for n in range(50)]
    with pytest.raises(UserError) as refusal:
        refuse_faults([*faults, "There is no gallery split."])
    lines = str(refusal.value).splitlines()
    assert (len(lines), lines[0]) == (15, "Faults in the data: 3,331.")
    assert [lines[6].strip(), lines[12].strip(), lines[13].strip()] == [
        "... and 3,275 more of this kind.",
        "... and 45 more of this kind.",
        "There is no gallery split.",
    ]


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(b"P6 2 2")])
def test_a_run_goes_on_without_lost_images_on_request_with_its_split_and_classes(begun, harm):
    (dataset,) = begun.datasets
    lost = [*dataset.train[:4], dataset.query[0]]  # a whole identity among them
    for sample in lost:
        harm(Path("d", sample.path))
    with pytest.raises(UserError, match=rf"(?s){lost[0].path}.*{SKIP}"):
        job_with()
    job = job_with(SKIP)
    assert (job.datasets[0].train, job.datasets[0].query) == (dataset.train, dataset.query)
    assert job.checks[0].eval_set.dataset.query == dataset.query[1:]
    assert job.checks[0].eval_set.caveats[0].startswith("Left out of the score, as unreadable: 1 ")

    plain = tiny_config(SKIP, "augment.flip=0", "augment.pad=0", "augment.erase=0")
    owners = {
        load_image(Path("d", sample.path), plain.data).tobytes(): job.identities.index(sample.identity)
        for sample in dataset.train[4:]
    }
    batches = list(Loader(job.datasets, plain).batches(range(6)))
    for batch in batches:
        assert [owners[image.tobytes()] for image in batch.images] == batch.labels.tolist()
    assert {label for batch in batches for label in batch.labels.tolist()} == {1, 2, 3, 4, 5}


def test_skipping_excuses_no_other_change(begun):
    shutil.move("d/cow 0/0.jpg", "d/cow 1/moved.jpg")
    with pytest.raises(UserError, match=r"added: cow 1/moved\.jpg"):
        job_with(SKIP)


def test_a_fault_is_known_a_batch_early_and_the_last_batch_then_repeats(begun):
    loader = Loader(begun.datasets, begun.config)
    plans = [set(plan.tolist()) for _, plan in loader.planner.steps(range(4))]
    Path(loader.crops[min(plans[1] - plans[0])].path).unlink()
    with closing(loader.batches(range(4))) as batches:
        supply = Lookahead(batches, 4)
        seen = [(batch.images.tobytes(), supply.fault is not None) for batch in supply]
    assert seen == [(seen[0][0], True)] * 4


def test_a_run_remembers_an_image_as_it_was_and_as_it_became(begun):
    trained, tested = (Path("d", side[0].path) for side in (begun.datasets[0].train, begun.datasets[0].query))
    original, before = trained.read_bytes(), begun.seen.image_hashes
    trained.write_bytes(b"P6 2 2 255 " + bytes(12))
    begun.seen.add_changed_files()  # as each checkpoint does
    for seen in (begun.seen.image_hashes, job_with().seen.image_hashes):
        assert (len(seen), np.isin(before, seen).all()) == (len(before) + 1, True)
    tested.write_bytes(original)
    with pytest.raises(UserError, match="This run trained on 1 of the images that are held out"):
        job_with()


def test_loose_images_are_skipped_on_request():
    make_tree(Path("d"), "a.jpg", "b.jpg")
    Path("d/a.jpg").write_text("<html>")
    with pytest.raises(UserError, match=SKIP):
        gather_images("d", DataConfig())
    (found,) = gather_images("d", DataConfig(skip_unreadable=True))
    assert found.path == str(Path("d/b.jpg").absolute())
