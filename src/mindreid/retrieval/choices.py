"""These are the options of a score. The command line reads this module, so it imports nothing heavy."""

from dataclasses import dataclass

METRICS = ("cosine", "euclidean")
SYSU = ("sysu-all-single", "sysu-all-multi", "sysu-indoor-single", "sysu-indoor-multi")
REGDB = ("regdb-visible-thermal", "regdb-thermal-visible")
PROTOCOLS = ("standard", "no-cameras", "vehicleid", *SYSU, *REGDB)


@dataclass(frozen=True)
class Reranking:
    """These are the settings of k-reciprocal re-ranking, with the values of Zhong et al., 2017."""

    k1: int = 20
    k2: int = 6
    original_weight: float = 0.3  # the paper's lambda

    def __str__(self) -> str:
        return f"re-ranking (k1 {self.k1}, k2 {self.k2}, lambda {self.original_weight:g})"


@dataclass(frozen=True)
class Expansion:
    k: int = 5  # the image itself is the first
    alpha: float = 3

    def __str__(self) -> str:
        return f"query expansion (k {self.k}, alpha {self.alpha:g})"


@dataclass(frozen=True)
class Method:
    metric: str = "cosine"
    expansion: Expansion | None = None
    reranking: Reranking | None = None
    protocol: str | None = None  # None is the data's own, followed by its benchmark's other settings
    rates: tuple[float, ...] | None = None  # the FPRs to give the TPR at. None is each power of ten


PLAIN = Method()
