import tarfile

import pytest

from tests.support import real_data


@pytest.fixture(scope="module")
def lists(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lists")
    with tarfile.open(real_data("benchmark-lists.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder
