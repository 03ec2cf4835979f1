import json

import pytest

from mindreid.data.autoaugment import POLICY
from tests.support import run_torch


@pytest.mark.parity
def test_the_policy_is_torchvisions():
    program = "import json, torchvision; print(json.dumps(torchvision.transforms.AutoAugment().policies))"
    policy = json.loads(run_torch("-c", program))
    assert tuple(tuple((name.lower(), p, level or 0) for name, p, level in pair) for pair in policy) == POLICY
