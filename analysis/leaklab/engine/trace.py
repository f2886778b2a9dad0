"""Trace the program of a run that has been judged."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace

from leaklab.explain.run import length_of, scrubbed, trace
from leaklab.measure.request import RunRequest, SetupError, Workspace
from leaklab.measure.staging import staged
from leaklab.results.runs import Run
from leaklab.results.traces import Trace


def make_trace(
    request: RunRequest,
    workspace: AbstractContextManager[Workspace],
    judged: Run,
    say: Callable[[str], None],
) -> Trace:
    """Whatever happens to it is a result."""
    length = length_of(judged.levels, request.budget_s)
    if loop := judged.record.loop:
        request = replace(request, loop=loop.line)
        length = replace(length, past_its_end=loop.written_passes is not None)
    try:
        with workspace as opened, staged(request, opened) as (program, places):
            found = trace(program, length, say)
    except SetupError:
        return Trace("none", "its environment or its input could not be made")
    return scrubbed(found, places) if places else found
