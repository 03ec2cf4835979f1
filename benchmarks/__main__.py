"""Times mindreid, beside its peers where their interpreters are given. Use an idle machine."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import gallery, grouping, retrieval
from benchmarks.launches import print_launches
from benchmarks.loader import time_loader
from benchmarks.manifest import time_manifests
from benchmarks.training import Settings, compare
from mindreid.config.shipped import shipped_recipes
from mindreid.data.pedestrians import draw_in_two_modalities, draw_pedestrians

CASES = (
    "recipes",
    "loader",
    "manifests",
    "evaluation",
    "reranking",
    "large",
    "search",
    "gallery",
    "identify",
    "cluster",
    "start_up",
    "launches",
)
MODES = ("eager", "channels-last", "bfloat16", "fast-reid")
NEED_PEERS = ("sbs", "mgn", "vehicles", "infrared", "osnet", "pcb")


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--case", action="append", choices=CASES, help="default: all")
    add("--torch_python", help="an interpreter with torch, torchvision, timm and transformers")
    add("--peer_python", help="one that can also import fastreid, and torchreid with its Cython evaluator")
    add("--data_dir", type=Path, help="such as Market-1501; default: generated pedestrians")
    add("--market_features", type=Path, help="real features to re-rank; the case identify needs them")
    add("--recipe", action="append", choices=shipped_recipes(), help="default: all")
    add("--mode", action="append", choices=MODES, help="how PyTorch runs; default: eager")
    add("--steps", type=int, default=6, help="training steps that are timed")
    add("--embedding_batches", type=int, nargs="*", default=[1, 64])
    add("--exports", action="store_true", help="also time saving, both exports, and embedding from them")
    add("overrides", nargs="*", metavar="key=value", help="such as data.image_size=[384,128]")
    return parser.parse_args()


def time_recipes(arguments: argparse.Namespace, data: Path, scratch: Path) -> None:
    for recipe in arguments.recipe or shipped_recipes():
        python = arguments.peer_python or (None if recipe in NEED_PEERS else arguments.torch_python)
        modes, counts = arguments.mode or MODES[:1], arguments.embedding_batches
        settings = Settings(python, modes, arguments.steps, counts, arguments.exports, arguments.overrides)
        source = draw_in_two_modalities(scratch / "both", 100, 2) if recipe == "infrared" else data
        with tempfile.TemporaryDirectory() as folder:
            compare(recipe, source, settings, Path(folder))


def main() -> None:
    arguments = _arguments()
    with tempfile.TemporaryDirectory() as folder:
        data, peer = (arguments.data_dir or Path(folder, "data")).resolve(), arguments.peer_python
        if not arguments.data_dir:
            draw_pedestrians(data, 100, 2)
        cases = {
            "recipes": lambda: time_recipes(arguments, data, Path(folder)),
            "loader": lambda: time_loader(data, peer),
            "manifests": time_manifests,
            "evaluation": lambda: retrieval.evaluation(peer),
            "reranking": lambda: retrieval.reranking(peer, arguments.market_features),
            "large": lambda: (retrieval.large_reranking(), retrieval.million()),
            "search": retrieval.search,
            "gallery": gallery.time_gallery,
            "identify": lambda: (
                arguments.market_features and gallery.measure_rates(arguments.market_features)
            ),
            "cluster": lambda: grouping.time_clustering(arguments.market_features),
            "start_up": retrieval.start_up,
            "launches": lambda: print_launches(arguments.recipe or shipped_recipes(), arguments.overrides),
        }
        for name in arguments.case or CASES:
            cases[name]()


main()
