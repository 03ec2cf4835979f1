from dataclasses import replace
from pathlib import Path

import pytest

from mindreid.config.data import DataConfig
from mindreid.data.samples import Dataset, Sample, identities_of
from mindreid.data.splits import class_names, scored_part, split_dataset, split_unseen
from mindreid.errors import UserError


def herd(count, shots=2):
    return Dataset(Path(), [Sample(f"{n}/{shot}", str(n)) for n in range(count) for shot in range(shots)])


def test_splits_are_by_identity_and_seeded():
    data = DataConfig(validation_fraction=0.2)
    split = split_dataset(herd(20), data)
    names = [identities_of(samples) for _, samples in split.splits()]
    assert [len(part) for part in names] == [12, 3, 5, 0]
    assert len(set().union(*names)) == 20
    assert split.query == split_dataset(herd(20), DataConfig()).query
    assert split.query != split_dataset(herd(20), DataConfig(split_seed=1)).query
    assert scored_part(split, data)[1].query == split.validation
    assert scored_part(split, DataConfig(score_on="test"))[1].query == split.query


def test_identities_with_one_image_stay_in_training():
    mixed = replace(herd(20, 1), train=herd(20, 1).train + [Sample(f"x{n}", str(n)) for n in range(5)])
    assert identities_of(split_dataset(mixed, DataConfig()).query) == list("01234")


def test_evaluation_finds_the_runs_own_split_among_several():
    data = DataConfig(validation_fraction=0.2)
    splits = [split_dataset(herd(count), data) for count in (20, 31)]
    for count, split in zip((20, 31), splits, strict=True):
        assert split_unseen(herd(count), data, class_names(splits)) == split


def test_evaluation_never_scores_a_trained_identity_when_the_data_has_grown():
    trained = identities_of(split_dataset(herd(20), DataConfig()).train)
    scored = identities_of(split_unseen(herd(60), DataConfig(), trained).query)
    assert len(scored) == 45
    assert not set(scored) & set(trained)


@pytest.mark.parametrize("data", [DataConfig(train_on_all=True), DataConfig(test_fraction=0)])
def test_a_model_that_trained_on_everything_cannot_be_scored_on_it(data):
    with pytest.raises(UserError, match="trained on every identity"):
        split_unseen(herd(8), data, identities_of(herd(8).train))


def test_another_split_with_trained_names_is_labelled():
    other = replace(herd(0), query=herd(3).train)
    assert "Closed-set" in split_unseen(other, DataConfig(), ["1", "9"]).caveats[0]
