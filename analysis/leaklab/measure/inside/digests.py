"""A short digest of what a step returned, by which two arms' outputs are compared."""

import hashlib
import itertools
from typing import Any, Dict, List

# Outputs are compared at these first steps, and then at each power of two.
DIGESTED_STEPS = 32
DIGEST_PICKS = 32
DIGEST_DEPTH = 4


def is_digested(step: int) -> bool:
    return step <= DIGESTED_STEPS or step & (step - 1) == 0


def digest(value: Any) -> Dict[str, Any]:
    """What must match exactly, as a hash, and the numbers that may differ by rounding."""
    exact: List[str] = []
    numbers: List[float] = []
    try:
        _digest_into(value, exact, numbers, DIGEST_DEPTH)
    except Exception:  # it only looks like an array
        exact, numbers = ["object"], []
    text = "|".join(exact).encode("utf-8", "backslashreplace")
    return {"exact": hashlib.sha256(text).hexdigest()[:16], "numbers": numbers}


def _digest_into(value: Any, exact: List[str], numbers: List[float], depth: int) -> None:
    if isinstance(value, float) and value - value == 0:
        exact.append("float")
        numbers.append(float(value))
    elif isinstance(value, (bytes, bytearray)):
        exact.append(hashlib.sha256(value).hexdigest())
    elif value is None or isinstance(value, (str, int, float, complex)):
        exact.append(hex(value) if isinstance(value, int) else repr(value))
    elif depth and hasattr(value, "tolist") and hasattr(value, "shape"):
        exact.append(repr(tuple(value.shape)))
        _digest_into(_summary(value), exact, numbers, depth - 1)
    elif depth and hasattr(value, "numpy"):
        _digest_into(value.numpy(), exact, numbers, depth)
    elif depth and isinstance(value, (dict, list, tuple, set, frozenset)):
        exact.append(str(len(value)))
        for item in _spread(value):
            _digest_into(item, exact, numbers, depth - 1)
    else:
        exact.append("object")


def _spread(items: Any) -> Any:
    """Evenly spaced items, in an order that does not depend on hashing."""
    stride = len(items) // (2 * DIGEST_PICKS) + 1
    if isinstance(items, dict):
        items = sorted(items.items(), key=lambda item: repr(item[0]))
    elif isinstance(items, (set, frozenset)):
        items = sorted(items, key=repr)
    return itertools.islice(items, 0, None, stride)


def _summary(array: Any) -> List[Any]:
    """Evenly spaced elements, and the extremes and mean so that every element has a say."""
    flat: Any = array.reshape(-1) if hasattr(array, "reshape") else getattr(array, "values", [])
    if not len(flat):
        return []
    picks: List[Any] = flat[:: len(flat) // DIGEST_PICKS + 1].tolist()
    if isinstance(picks[0], (int, float)):
        total = flat.sum().tolist()
        picks += [flat.min().tolist(), flat.max().tolist()]
        picks.append(total / len(flat) if isinstance(total, float) else total)
    return picks
