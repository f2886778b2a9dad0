"""Make a short digest of what a step returned, by which two arms' outputs are compared."""

import collections.abc
import hashlib
import sys
import types
from typing import Any, Dict, Iterable, List, Set

# Digests of different versions say nothing of each other. Raise it when any value's digest changes.
DIGEST_VERSION = 2
# Outputs are compared at these first steps, and then at each power of two.
DIGESTED_STEPS = 32
# Of an array of numbers, and of all floats beyond the first ones, only a summary is stored.
ARRAY_PICKS, MOST_FLOATS = 32, 128
MOST_DEPTH, MOST_VALUES = 12, 100000
# The text of their classes' instances says all about them, such as a Decimal or a date.
_VALUE_MODULES = ("decimal", "datetime", "fractions", "uuid", "pathlib", "ipaddress", "enum")
_NAMED = (type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType)
_SEQUENCES = (list, tuple, collections.deque, collections.abc.ValuesView)


def is_digested(step: int) -> bool:
    """Tell whether the output of this step is compared."""
    return step <= DIGESTED_STEPS or step & (step - 1) == 0


def digest(value: Any) -> Dict[str, Any]:
    """Return a hash of the exact parts, the numbers that may be rounded, and what is left out."""
    made = _Digest()
    made.add(value)
    return made.result()


class _Digest:
    def __init__(self) -> None:
        self._exact = hashlib.sha256()
        self._numbers: List[float] = []
        self._left_out = ""
        self._values = 0
        self._above: Set[int] = set()

    def result(self) -> Dict[str, Any]:
        numbers, rest = self._numbers[:MOST_FLOATS], self._numbers[MOST_FLOATS:]
        if rest:  # weighted by place, so that their order counts too
            size = len(rest)
            numbers += [min(rest), max(rest), sum(number / size for number in rest)]
            numbers.append(sum(number / size * (at / size) for at, number in enumerate(rest)))
        return {
            "exact": self._exact.hexdigest()[:16],
            "numbers": numbers,
            "left_out": self._left_out,
            "version": DIGEST_VERSION,
        }

    def add(self, value: Any) -> None:
        self._values += 1
        if self._add_scalar(value):
            return
        if id(value) in self._above:
            self._add_text("cycle")
        elif len(self._above) >= MOST_DEPTH:
            self._leave_out(f"what is nested over {MOST_DEPTH} levels deep")
        else:
            self._above.add(id(value))
            try:
                self._add_compound(value)
            except Exception:  # it only looks like an array or a table
                self._leave_out(f"objects of the type {type(value).__name__}")
            self._above.discard(id(value))

    def _add_text(self, text: str) -> None:
        self._exact.update(text.encode("utf-8", "backslashreplace") + b"\0")

    def _leave_out(self, what: str) -> None:
        self._left_out = self._left_out or what

    def _add_scalar(self, value: Any) -> bool:
        if isinstance(value, float) and value - value == 0:
            self._add_text("float")
            self._numbers.append(float(value))
        elif isinstance(value, complex):
            self._add_all((value.real, value.imag))
        elif isinstance(value, (bytes, bytearray)):
            self._add_text(hashlib.sha256(value).hexdigest())
        elif isinstance(value, (int, float)):
            self._add_text(hex(value) if isinstance(value, int) else repr(float(value)))
        elif isinstance(value, str):
            self._add_text(str.__repr__(value))
        elif value is None or isinstance(value, (range, slice)):
            self._add_text(repr(value))
        elif isinstance(value, _NAMED):
            self._add_text(value.__name__)
        else:
            return False
        return True

    def _add_all(self, items: Iterable[Any]) -> None:
        self._add_text("(")
        for item in items:
            if self._values >= MOST_VALUES:
                self._leave_out(f"all but the first {MOST_VALUES:,} values")
                break
            self.add(item)
        self._add_text(")")

    def _add_compound(self, value: Any) -> None:
        kind = type(value)
        conversions = [name for name in ("numpy", "tolist", "tobytes") if hasattr(kind, name)]
        if any(base.__module__.partition(".")[0] in _VALUE_MODULES for base in kind.__mro__):
            self._add_text(str(value))
        elif hasattr(kind, "shape") and (hasattr(kind, "columns") or hasattr(kind, "column_names")):
            names = [*(getattr(value, "column_names", None) or value.columns)]
            self._add_all((names, _index_of(value)))
            self._add_all(value[name] for name in names)
        elif hasattr(kind, "to_numpy"):
            self._add_all((_index_of(value), value.to_numpy()))
        elif hasattr(kind, "tolist") and hasattr(kind, "shape") and hasattr(kind, "reshape"):
            self._add_text(repr(tuple(value.shape)))
            self._add_all(_summary(value.reshape(-1)))
        elif conversions:
            self.add(getattr(value, conversions[0])())
        elif isinstance(value, (collections.abc.Mapping, collections.abc.Set, *_SEQUENCES)):
            self._add_text(str(len(value)))
            self._add_all(_in_order(value))
        else:
            self.add(self._attributes(value))

    def _attributes(self, value: Any) -> Dict[str, Any]:
        """Those that make up its content. A fix may well change a library's private ones."""
        kind = type(value)
        fields = getattr(kind, "__dataclass_fields__", None)
        if fields:
            names = (name for name in fields if fields[name].compare and hasattr(value, name))
            return {name: getattr(value, name) for name in names}
        found = _stored_attributes(value)
        if isinstance(value, BaseException):
            found["args"] = value.args
        elif _has_native_state(kind) or not found:
            self._leave_out(f"objects of the type {kind.__name__}")
        public = {
            name.lstrip("_"): item
            for name, item in found.items()
            if not name.startswith("_") or isinstance(getattr(kind, name.lstrip("_"), 0), property)
        }
        if not public and getattr(sys.modules.get(kind.__module__), "__file__", 0) == sys.argv[0]:
            return found
        if len(public) < len(found):
            self._leave_out(f"the private attributes of {kind.__name__}")
        return public


def _index_of(table: Any) -> Any:
    """pandas labels its rows."""
    return table.index if hasattr(getattr(table, "index", None), "to_numpy") else None


def _stored_attributes(value: Any) -> Dict[str, Any]:
    """From its dict and its slots, so that none of its code runs."""
    found = dict(getattr(value, "__dict__", {}))
    for base in type(value).__mro__:
        for name, slot in vars(base).items():
            if isinstance(slot, types.MemberDescriptorType) and hasattr(value, name):
                found[name] = getattr(value, name)
    return {name: item for name, item in found.items() if not name.endswith("__")}


def _has_native_state(kind: type) -> bool:
    makers = (vars(base).get("__new__") for base in kind.__mro__[:-1])
    is_native = any(isinstance(maker, types.BuiltinFunctionType) for maker in makers)
    return is_native and not issubclass(kind, types.SimpleNamespace)


def _in_order(items: Any) -> Any:
    """In an order that depends neither on hashing nor on addresses."""

    def key(item: Any) -> str:
        return repr(item if isinstance(item, (str, int, float)) else digest(item))

    if isinstance(items, _SEQUENCES):
        return items
    if len(items) > MOST_VALUES:
        raise ValueError("too large to sort")
    if isinstance(items, collections.abc.Mapping):
        return (part for name in sorted(items, key=key) for part in (name, items[name]))
    return sorted(items, key=key)


def _summary(flat: Any) -> List[Any]:
    """Of numbers: evenly spaced ones, and the extremes and mean so that each has a say."""
    if not len(flat):
        return []
    picks: List[Any] = flat[:: len(flat) // ARRAY_PICKS + 1].tolist()
    is_of_objects = getattr(getattr(flat, "dtype", None), "kind", "") in ("O", "M", "m")
    if is_of_objects or not isinstance(picks[0], (int, float)):
        return list(flat[: MOST_VALUES + 1].tolist())
    total = flat.sum().tolist()
    if total != total:  # one NaN would hide all other elements
        flat = flat[flat == flat]
        total = flat.sum().tolist()
    if len(flat):
        picks += [len(flat), flat.min().tolist(), flat.max().tolist()]
        picks.append(total / len(flat) if isinstance(total, float) else total)
    return picks
