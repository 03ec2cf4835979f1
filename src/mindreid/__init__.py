"""mindreid trains and runs re-identification models with MindSpore. docs/python.md describes the API.

Each public name is imported when it is first used, so `import mindreid` is quick and loads no MindSpore.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

# A public name goes here, for type checkers and editors, and in _MODULES. A test keeps the two equal.
if TYPE_CHECKING:
    from mindreid.api.auditing import Audit as Audit
    from mindreid.api.auditing import audit as audit
    from mindreid.api.calibration import Calibration as Calibration
    from mindreid.api.calibration import calibrate as calibrate
    from mindreid.api.clustering import Clusters as Clusters
    from mindreid.api.clustering import cluster as cluster
    from mindreid.api.data import DataReport as DataReport
    from mindreid.api.data import check_data as check_data
    from mindreid.api.embedding import Embeddings as Embeddings
    from mindreid.api.embedding import embed as embed
    from mindreid.api.evaluation import evaluate as evaluate
    from mindreid.api.evaluation import evaluate_features as evaluate_features
    from mindreid.api.export import Export as Export
    from mindreid.api.export import export_model as export_model
    from mindreid.api.extending import register_backbone as register_backbone
    from mindreid.api.extending import register_dataset as register_dataset
    from mindreid.api.extending import register_loss as register_loss
    from mindreid.api.gallery import Gallery as Gallery
    from mindreid.api.gallery import identify as identify
    from mindreid.api.identification import Identifications as Identifications
    from mindreid.api.importing import import_model as import_model
    from mindreid.api.linking import LinkedTracks as LinkedTracks
    from mindreid.api.linking import link as link
    from mindreid.api.reporting import report as report
    from mindreid.api.search import SearchResults as SearchResults
    from mindreid.api.search import search as search
    from mindreid.api.training import Run as Run
    from mindreid.api.training import train as train
    from mindreid.embedding import Embedder as Embedder
    from mindreid.errors import RunError as RunError
    from mindreid.errors import UserError as UserError
    from mindreid.registry import Pretrained as Pretrained
    from mindreid.retrieval.choices import Expansion as Expansion
    from mindreid.retrieval.choices import Reranking as Reranking
    from mindreid.retrieval.result import Evaluation as Evaluation
    from mindreid.training.callbacks import Callback as Callback

_MODULES = {
    "Calibration": "api.calibration",
    "calibrate": "api.calibration",
    "DataReport": "api.data",
    "check_data": "api.data",
    "evaluate": "api.evaluation",
    "evaluate_features": "api.evaluation",
    "Export": "api.export",
    "export_model": "api.export",
    "register_backbone": "api.extending",
    "register_dataset": "api.extending",
    "register_loss": "api.extending",
    "Pretrained": "registry",
    "Gallery": "api.gallery",
    "identify": "api.gallery",
    "Identifications": "api.identification",
    "import_model": "api.importing",
    "report": "api.reporting",
    "Embeddings": "api.embedding",
    "Audit": "api.auditing",
    "audit": "api.auditing",
    "Clusters": "api.clustering",
    "cluster": "api.clustering",
    "LinkedTracks": "api.linking",
    "link": "api.linking",
    "SearchResults": "api.search",
    "embed": "api.embedding",
    "search": "api.search",
    "Run": "api.training",
    "train": "api.training",
    "Embedder": "embedding",
    "RunError": "errors",
    "UserError": "errors",
    "Expansion": "retrieval.choices",
    "Reranking": "retrieval.choices",
    "Evaluation": "retrieval.result",
    "Callback": "training.callbacks",
}

__version__ = "0.2.0"

# These libraries report their use to their makers unless told not to, and read this when they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

if not TYPE_CHECKING:  # or a type checker would accept any name
    __all__ = list(_MODULES)

    def __getattr__(name: str) -> Any:
        if name in _MODULES:
            return getattr(importlib.import_module(f"mindreid.{_MODULES[name]}"), name)
        if name in ("losses", "training"):
            return importlib.import_module(f"mindreid.{name}")
        raise AttributeError(f"module 'mindreid' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*_MODULES, "__version__"]
