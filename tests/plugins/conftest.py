import copy

import pytest

from mindreid.registry import BACKBONES, LAYOUTS, LOSSES


@pytest.fixture(autouse=True)
def own_registrations(monkeypatch):
    """What a test registers ends with that test."""
    for registry in (BACKBONES, LOSSES, LAYOUTS):
        monkeypatch.setattr(registry, "_added", copy.copy(registry._added))
