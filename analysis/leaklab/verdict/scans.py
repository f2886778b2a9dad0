"""Tell from the scans of one run whether it keeps losing memory, and how fast."""

from collections.abc import Sequence
from itertools import pairwise

from leaklab.store.inspection import Scan

# The scans must find so many more lost blocks. The last interval must have this share of the best
# pace, or the loss may have been a start-up's.
LEAST_BLOCKS, LEAST_PACE = 3, 1 / 4
# Two intervals are enough if each has lost this many.
MANY_BLOCKS = 16
# Less growth of the children's live blocks may be their free lists.
LEAST_CHILD_BYTES = 4096


def lost_per_step(scans: Sequence[Scan]) -> float:
    """Return the growth of lost memory over the last two intervals, but not over set-up."""
    first, last = scans[-3] if scans[-3].step else scans[-2], scans[-1]
    return max(0, (last.lost_bytes - first.lost_bytes) / (last.step - first.step))


def keeps_losing(scans: Sequence[Scan], intervals: int = 3) -> bool:
    """Tell whether it has lost memory in each of the last so many intervals, and still does."""
    gains = [now.lost_blocks - was.lost_blocks for was, now in pairwise(scans[-3:]) if was.step]
    if len(gains) == 2 and min(gains) >= MANY_BLOCKS:
        intervals = 2
    last = scans[-intervals - 1 :]
    if len(last) <= intervals or last[-1].lost_blocks - last[0].lost_blocks < LEAST_BLOCKS:
        return False
    return _steady_pace([(scan.step, scan.lost_bytes) for scan in last]) > 0


def has_just_lost(scans: Sequence[Scan]) -> bool:
    """Tell whether the last interval has lost blocks, which may be the start of a leak."""
    return (
        len(scans) > 1
        and scans[-1].lost_blocks > scans[-2].lost_blocks
        and scans[-1].lost_bytes > scans[-2].lost_bytes
    )


def children_per_step(scans: Sequence[Scan]) -> float:
    """Return the steady growth of their live blocks. Pages show it only once they are full."""
    sizes = [(scan.step, scan.child_bytes) for scan in scans[-4:] if scan.child_bytes is not None]
    return _steady_pace(sizes) if len(sizes) > 2 and sizes[-1][1] > LEAST_CHILD_BYTES else 0


def _steady_pace(sizes: Sequence[tuple[int, int]]) -> float:
    paces = [(b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(sizes)]
    return paces[-1] if min(paces) > 0 and paces[-1] > LEAST_PACE * max(paces) else 0
