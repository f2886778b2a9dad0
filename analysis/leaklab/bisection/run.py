"""Read both ends, and then what the search asks for."""

from pathlib import Path

from leaklab.bisection.model import Range, Reading
from leaklab.bisection.readings import Reader
from leaklab.bisection.result import Bisection
from leaklab.trial import runs
from leaklab.trial.request import Request
from leaklab.verdict.model import ArmVerdict


def bisect(
    request: Request, span: Range, python: Path, display: runs.Display, *, every: bool, fresh: bool
) -> Bisection:
    reader, last = Reader(request, span, python, display), len(span.points) - 1
    readings: dict[int, Reading] = {}
    for index in (0, last, *range(1, last)):
        if fresh:
            reader.forget(span.points[index])
        elif stored := reader.stored(span.points[index]):
            readings[index] = stored
    result = Bisection(request.name, span, readings, runs.words_of(request))

    def read(index: int, leak: ArmVerdict | None) -> None:
        if index not in readings:
            point = span.points[index]
            readings[index] = reader.measure(point, leak)
            display.say(f"{point.label} {readings[index].verdict.reason}")

    read(0, None)
    read(last, readings[0].verdict)
    while (wanted := result.search.next_index(every=every)) is not None:
        read(wanted, result.search.leak)
    return result
