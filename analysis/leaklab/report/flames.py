"""Turn a flame graph into boxes that a page lays out without a script."""

from collections.abc import Sequence
from dataclasses import dataclass

from leaklab.store.traces import Flame

# A native function whose one callee has this share of its growth adds no row.
SAME_SHARE = 0.9


@dataclass(frozen=True)
class Box:
    labels: tuple[str, ...]
    """Outermost first."""
    bytes_per_step: float
    native: bool
    below: tuple["Box", ...]

    @property
    def texts(self) -> list[str]:
        """Return ever shorter names, of which the page shows the first that fits."""
        names = ["::".join(label.split("::")[-2:]) for label in self.labels]
        function = names[-1].partition(" (")[0]
        return [*dict.fromkeys([" > ".join(names), names[-1], function, function.split("::")[-1]])]


def boxes_of(flames: Sequence[Flame]) -> tuple[Box, ...]:
    """Return the boxes, in which a chain of native calls takes one row."""
    return tuple(map(_box, flames))


def _box(flame: Flame) -> Box:
    labels, last = [flame.label], flame
    while (
        last.native
        and last.callees
        and last.callees[0].bytes_per_step >= SAME_SHARE * flame.bytes_per_step
    ):
        last = last.callees[0]
        labels.append(last.label)
    return Box(tuple(labels), flame.bytes_per_step, flame.native, boxes_of(last.callees))
