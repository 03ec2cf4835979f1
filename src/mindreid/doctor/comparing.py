"""How the doctor compares two results."""

import numpy as np

from mindreid.errors import RunError
from mindreid.storage.tensors import Arrays


@np.errstate(invalid="ignore")
def require_close(measured: Arrays, expected: Arrays, tolerance: float) -> str:
    """Each array's error is relative to the expected one's norm. Expected zeros prove nothing."""
    errors = {}
    for name, reference in expected.items():
        size = np.linalg.norm(np.float64(reference))
        error = np.linalg.norm(np.float64(measured[name]) - reference) / size if size else np.inf
        errors[name] = error if np.isfinite(error) else np.inf
    worst = max(errors, key=errors.__getitem__)
    if errors[worst] == np.inf:
        raise RunError(f"{worst} is all zeros or not finite")
    if errors[worst] > tolerance:
        raise RunError(f"{worst} is off by {errors[worst]:.1e}, and {tolerance:g} is allowed")
    return f"off by {errors[worst]:.0e} at most, and {tolerance:g} is allowed"
