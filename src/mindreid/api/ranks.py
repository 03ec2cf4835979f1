"""Under msrun, rank 0 scores and writes. The other ranks get its result, so one script suits them all."""

import pickle
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from mindreid.device.ranks import Ranks
from mindreid.errors import UserError

Result = TypeVar("Result")


def on_rank_0(ranks: Ranks, work: Callable[[], Result]) -> Result:
    """Only rank 0 calls `work`. Every rank returns its result, or raises its `UserError`."""
    if ranks.size == 1:
        return work()

    from mindreid.device.collectives import Exchange

    message = b""
    if ranks.leads:
        try:
            message = pickle.dumps((work(), None))
        except UserError as error:
            message = pickle.dumps((None, error))
    exchange = Exchange(ranks)
    high, low = exchange(divmod(len(message), 2**16))[0]  # float32 holds each part exactly
    padded = message.ljust(int(high) * 2**16 + int(low), b"\0")
    result, failure = pickle.loads(exchange(np.frombuffer(padded, np.uint8))[0].astype(np.uint8).tobytes())
    if failure:
        raise failure
    return result
