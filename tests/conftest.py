import os

import pytest
from huggingface_hub import constants

from mindreid.data.pedestrians import draw_pedestrians
from tests.stand_in import StandIn, Unavailable, built

os.environ.setdefault("ONEDNN_MAX_CPU_ISA", "AVX2")  # the tests run native convolutions in this process


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keeps what mindreid remembers out of the user's cache, but leaves Hugging Face's where it is."""
    os.environ.setdefault("HF_HOME", constants.HF_HOME)
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def pedestrians(tmp_path_factory):
    """88 training images of 11 identities, which divide evenly among no test's ranks."""
    folder = tmp_path_factory.mktemp("pedestrians")
    draw_pedestrians(folder, train_identities=11, test_identities=7)
    return folder


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path_factory, monkeypatch):
    """MindSpore drops files in the working directory."""
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))


def _use_mode(name):
    import mindspore as ms

    ms.set_context(mode=getattr(ms, name))


@pytest.fixture
def graph_mode():
    _use_mode("GRAPH_MODE")


@pytest.fixture(params=["GRAPH_MODE", "PYNATIVE_MODE"])
def either_mode(request):
    _use_mode(request.param)


@pytest.fixture
def stand_in(tmp_path_factory):
    """Makes a host of Ascend cards that compute nothing: `stand_in("910A", overflows=True)`."""
    try:
        built()
    except Unavailable as reason:
        pytest.skip(str(reason))
    return lambda *choices, **named: StandIn(tmp_path_factory.mktemp("stand_in"), *choices, **named)
