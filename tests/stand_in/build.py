"""Builds the stand-in's libraries, with the symbols that the installed MindSpore asks of CANN."""

import hashlib
import importlib.metadata
import importlib.util
import platform
import re
import shutil
import subprocess
from pathlib import Path

from filelock import FileLock

HERE = Path(__file__).parent
PLUGIN = Path(importlib.util.find_spec("mindspore").origin).parent / "lib" / "plugin"
CANN_VERSION = "9.1.0"

_BACKEND = [
    PLUGIN / "libmindspore_ascend.so.2",
    PLUGIN / "libmindspore_ops_ascend.so",
    PLUGIN.parent / "libmindspore_ge_backend.so",
    PLUGIN / "ascend/libmindspore_ascend_res_manager.so",
    PLUGIN / "ascend/libd_collective.so",
]
_HELPERS = ["ascend/*.so", "ascend/ms_kernels_*/**/*.so", "ascend/custom_ascendc_910b/op_api/lib/*.so"]
_LIBRARIES = (
    "acl_op_compiler acl_tdt_channel ascend_hal c_sec ge_runner graph hccl hcomm msprofiler nnopbase opapi "
    "platform profapi runtime"
)
_LINKED = (
    r"_ZNK?(2ge|2fe|2op|4gert|16platform_ascendc)|acl|hal|rt[A-Z]|Hccl|Hcom|Msprof|Nnop|Dlog|CheckLog|drv"
)
_LOOKED_UP = (
    rb"(?<!\w)(?:acl(?:rt|op|tdt|prof|mdl|sys|dump)?|Hccl|Msprof|rt)[A-Z][A-Za-z0-9]+(?=\0)"
    rb"|aclnn[A-Z][A-Za-z0-9]+"
)
_SIZING = "GetWorkspaceSize"
_HEAD = """#include <stdarg.h>
#include <string.h>
void trace(const char *, ...), prepare_aclnn(const char *, void *, va_list);
static char blank[256];
"""
# The first pattern that matches a demangled name gives its body. `a` is the first argument, or `this`.
_BODIES = {
    rf"aclnn(\w+){_SIZING}$": r'va_list rest; va_start(rest, a); prepare_aclnn("\1", a, rest);',
    r"aclnn(?!Init$|Finalize$)(\w+)": r'trace("aclnn \1");',
    r"rtKernelLaunch|aclrtLaunchKernel": 'trace("fused Kernel");',
    r"rtAicpuKernelLaunch": 'trace("aicpu Kernel");',
    r"aclrtSynchronize(Stream|Event|Device)": r'trace("wait \1");',
    r"(aclprofStart|aclprofStop)$": r'trace("mark \1");',
    r"Hccl(All[tT]o\w+|Barrier|Reduce|Scatter|Send|Recv)$": r'trace("collective \1 0");',
    r"acl(op|tdt|prof|rtAllocator)?Create": "return blank;",
    r"ge::Operator::Operator": "memset(a + 8, 0, 16); return a;",
    r"ge::Operator::Set": "return a;",
    r"(?!.*Register)ge::(\w+)::\1\(": "memset(a, 0, 16); return a;",
    r"ge::StatusFactory::Instance": (  # an empty std::map
        "static void *map[6]; map[3] = map[4] = map[3] ? map[3] : map + 1; return map;"
    ),
}
# MindSpore chooses its runtime by the number of cores, which must not be the test machine's.
_CORES = """#include <stdlib.h>
unsigned _ZNSt6thread20hardware_concurrencyEv(void) { return atoi(getenv("STAND_IN_CORES")); }"""


class Unavailable(Exception):
    """This machine cannot build the stand-in."""


def _run(*words, stdin=""):
    command = list(map(str, words))
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


def _symbols():
    """What MindSpore links against, and what it looks up by name."""
    libraries = _BACKEND + [path for pattern in _HELPERS for path in PLUGIN.glob(pattern)]
    undefined = re.findall(r"(?m) U (\w+)$", _run("nm", "-Du", *libraries))
    names = {name for name in undefined if re.match(_LINKED, name) or name.endswith("_s")}
    names |= {name.decode() for path in _BACKEND for name in re.findall(_LOOKED_UP, path.read_bytes())}
    names |= {name.removesuffix(_SIZING) + _SIZING for name in names if name.startswith("aclnn")}
    return sorted(names | {"InitHugeMemThreadLocal", "ReleaseHugeMem", "UnInitHugeMemThreadLocal"})


def _weak_function(symbol, demangled):
    matches = (found.expand(body) for name, body in _BODIES.items() if (found := re.match(name, demangled)))
    return f"__attribute__((weak)) void *{symbol}(char *a, ...) {{ {next(matches, '')} return 0; }}\n"


def _build(out):
    lib64, symbols = out / "cann/lib64", _symbols()
    for folder in (lib64, out / "cann/compiler", out / "cann/opp", out / "python/hccl"):
        folder.mkdir(parents=True, exist_ok=True)
    demangled = _run("c++filt", stdin="\n".join(symbols)).splitlines()
    (out / "empty.c").write_text(_HEAD + "".join(map(_weak_function, symbols, demangled)))
    shared = ("gcc", "-w", "-fno-builtin", "-shared", "-fPIC", "-o")
    sources = [out / "empty.c", *sorted(HERE.glob("*.cc"))]
    _run(
        *shared,
        lib64 / "libascendcl.so",
        f'-DCANN_VERSION="{CANN_VERSION}"',
        "-std=gnu++17",
        *sources,
        "-lstdc++",
    )
    for name in _LIBRARIES.split():
        _run(*shared, lib64 / f"lib{name}.so", "-xc", "-", "-Wl,--no-as-needed", f"-L{lib64}", "-lascendcl")
    _run(*shared, out / "cores.so", "-xc", "-", stdin=_CORES)
    (out / "cann/compiler/version.info").write_text(f"Version={CANN_VERSION}\n")
    (out / "python/hccl/sys_version.py").write_text(f'__sys_version__ = "{CANN_VERSION}"\n')


def built():
    """The folder of the libraries. They are built once for each version of MindSpore and of these sources."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64") or not _BACKEND[0].exists():
        raise Unavailable("The stand-in for CANN needs MindSpore's wheel for Linux on x86-64.")
    if absent := [tool for tool in ("gcc", "g++", "nm", "c++filt") if not shutil.which(tool)]:
        raise Unavailable(f"The stand-in for CANN needs {', '.join(absent)}.")
    sources = b"".join(path.read_bytes() for path in sorted([*HERE.glob("*.[ch]*"), Path(__file__)]))
    version = f"{importlib.metadata.version('mindspore')}-{hashlib.sha256(sources).hexdigest()[:12]}"
    out = HERE.parents[1] / "build" / "stand_in" / version
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(out / "lock"):
        if not (out / "complete").exists():
            _build(out)
            (out / "complete").touch()
    return out
