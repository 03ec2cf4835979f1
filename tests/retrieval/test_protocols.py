from collections import Counter
from dataclasses import astuple, replace

import numpy as np
import pytest

from mindreid.errors import UserError
from mindreid.retrieval.choices import REGDB, SYSU, Method
from mindreid.retrieval.protocols import Protocol
from mindreid.retrieval.scoring import score
from tests.retrieval import plain


def nothing(*_):
    return False


def with_cameras(features, query, gallery, protocol):
    split = features.split
    sides = [
        replace(side, cameras=np.array(names)[side.cameras % len(names)])
        for side, names in ((split.query, query), (split.gallery, gallery))
    ]
    return replace(features, split=replace(split, query=sides[0], gallery=sides[1], protocol=protocol))


def mean_of_trials(features, protocol, dropped, by_identity=False):
    vectors, labels = np.concatenate([features.query, features.gallery]), protocol.labels
    each = [
        plain.outcomes(plain.distances(vectors[q], vectors[g]), labels[q], labels[g], dropped, by_identity)
        for q, g in protocol.trials
    ]
    return np.mean([plain.figures(rows) for rows in each], 0)


def test_one_camera_or_the_flag_drops_nothing():
    features = plain.case(0)
    matrix = plain.distances(features.query, features.gallery)
    expected = plain.figures(plain.outcomes(matrix, features.split.query, features.split.gallery, nothing))
    for result in (
        score(features, Method(protocol="no-cameras")),
        score(with_cameras(features, [1], [1], "standard")),
    ):
        assert (astuple(result.scores)[:5], result.protocol) == (pytest.approx(expected), "no cameras")


def test_vehicle_id_averages_ten_galleries_of_one_image_an_identity():
    features = plain.case(1)
    protocol = Protocol(features.split, "vehicleid")
    identities = protocol.labels.identities
    for query, gallery in protocol.trials:
        assert sorted(identities[gallery]) == sorted(set(identities))
        assert sorted([*query, *gallery]) == list(range(85))
    assert len({tuple(trial.gallery) for trial in protocol.trials}) == 10
    result = score(features, Method(protocol="vehicleid"))
    assert astuple(result.scores)[:5] == pytest.approx(mean_of_trials(features, protocol, nothing))
    assert result.scores.scored_queries == 85 - len(set(identities))


@pytest.mark.parametrize("choice", SYSU)
def test_sysu_hides_camera_2_from_camera_3_and_ranks_identities(choice):
    features = with_cameras(plain.case(2, 12, 240, 6, 3, cameras=4), [3, 6], [1, 2, 4, 5], SYSU[0])
    protocol = Protocol(features.split, choice)

    def groups(labels):
        return Counter(zip(labels.identities.tolist(), labels.cameras.tolist(), strict=True))

    shots, cameras = 10 if "multi" in choice else 1, (1, 2) if "indoor" in choice else (1, 2, 4, 5)
    expected = {key: min(n, shots) for key, n in groups(features.split.gallery).items() if key[1] in cameras}
    assert all(groups(protocol.labels[trial.gallery]) == expected for trial in protocol.trials)
    result = score(features, Method(protocol=choice))
    figures = mean_of_trials(features, protocol, lambda _, own, __, other: (own, other) == (3, 2), True)
    assert astuple(result.scores)[:5] == pytest.approx(figures)
    assert "not the official draws" in result.caveats[0]


def test_regdb_goes_both_ways():
    features = with_cameras(plain.case(3), ["visible"], ["thermal"], REGDB[0])
    matrix, split = plain.distances(features.query, features.gallery), features.split
    result = score(features)
    forth, back = (
        plain.outcomes(matrix, split.query, split.gallery),
        plain.outcomes(matrix.T, split.gallery, split.query),
    )
    assert astuple(result.scores)[:5] == pytest.approx(plain.figures(forth))
    assert astuple(result.other_protocols["RegDB, thermal to visible"])[:5] == pytest.approx(
        plain.figures(back)
    )


@pytest.mark.parametrize("choice", [SYSU[0], REGDB[1]])
def test_a_protocol_refuses_other_cameras(choice):
    with pytest.raises(UserError, match="protocol needs"):
        score(plain.case(0), Method(protocol=choice))
