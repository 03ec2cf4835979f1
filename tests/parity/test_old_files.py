"""`mindreid import` on files from Python 2, torch.compile and other pickle protocols."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.parity.test_peers import mindreid_import
from tests.support import run_torch

pytestmark = pytest.mark.parity

WRITER = """
import collections, os, pickle, sys, types, numpy, torch
os.chdir(sys.argv[1])

class Python2(pickle._Pickler):
    '''It wrote text as bytes, and whole numbers past 32 bits, as the optimiser's keys were, as digits.'''
    dispatch = dict(pickle._Pickler.dispatch)
    dispatch[int] = lambda self, n: self.write(b"I%d\\n" % n) if 2**31 <= n < 2**63 else self.save_long(n)
    dispatch[bytes] = lambda self, text: self.write(b"U" + bytes([len(text)]) + text)
    dispatch[str] = lambda self, text: self.dispatch[bytes](self, text.encode())

python2 = types.ModuleType("python2")
python2.Pickler, python2.dump = Python2, lambda value, file, protocol: Python2(file, protocol).dump(value)
net = torch.nn.Sequential(collections.OrderedDict(conv=torch.nn.Linear(2, 1, bias=False)))
net.conv.weight.data = torch.tensor([[1.0, 2.0]])
parallel = torch.nn.DataParallel(net).state_dict()
optimiser = {"state": {140234567890123: {"exp_avg": torch.ones(2)}}}
old = dict(pickle_module=python2, _use_new_zipfile_serialization=False)
torch.save({"state_dict": parallel, "rank1": numpy.float32(-0.9)}, "python2.pth", **old)
torch.save({"state_dict": parallel, "rank1": numpy.float32(-0.9), "optimizer": optimiser}, "adam.pth", **old)
torch.save({"net": parallel}, "protocol3.pth", pickle_protocol=3)
torch.save({"model_state_dict": parallel}, "protocol4.pth", pickle_protocol=4)
torch.save(net, "whole.pth")
torch.save({"conv.weight": torch.zeros(1).expand(10**6, 10**7)}, "huge.pth")
torch.jit.save(torch.jit.trace(net, torch.ones(2)), "script.pth")
net.conv = torch.compile(net.conv)
torch.save(torch.compile(torch.nn.DataParallel(net)).state_dict(), "compiled.pth")
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    run_torch("-c", WRITER, folder := tmp_path_factory.mktemp("saved"))
    return folder


def imported(path):
    result = mindreid_import(path, "--source", "imagenet", "--output_dir", "out")
    assert "Warning" not in result.stdout + result.stderr
    return result


@pytest.mark.parametrize(
    ("name", "converts"),
    [
        ("python2", False),
        ("protocol3", False),
        ("compiled", False),
        ("adam", True),
        ("protocol4", True),
        ("whole", True),
    ],
)
def test_a_file_imports_at_once_or_through_the_command_that_is_printed(name, converts, saved):
    result = imported(saved / f"{name}.pth")
    if converts:
        assert result.returncode == 2
        search_path = f"{Path(os.environ['TORCH_PYTHON']).parent}{os.pathsep}{os.environ['PATH']}"
        command = result.stderr.splitlines()[-1]
        subprocess.run(command, shell=True, check=True, env=os.environ | {"PATH": search_path})
        result = imported(f"{name}_weights.pth")
    assert (result.returncode, result.stderr) == (0, "")
    np.testing.assert_equal(load_file("out/model.safetensors"), {"conv.weight": np.float32([[1, 2]])})


@pytest.mark.parametrize(("name", "message"), [("huge", "claims more"), ("script", "TorchScript program")])
def test_other_files_are_refused_with_the_cause(name, message, saved):
    result = imported(saved / f"{name}.pth")
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr
