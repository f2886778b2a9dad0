"""Trace the program of a run that has been judged."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace

from leaklab.engine.leftovers import leaks_shared_memory, remove_leaked
from leaklab.explain.run import length_of, scrubbed, trace
from leaklab.masking import masked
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
        length = replace(length, is_forced=bool(request.steps))
    try:
        with workspace as opened, staged(request, opened) as stage:
            found, left = trace(stage.program, length, say)
    except SetupError:
        return Trace("none", "its environment or its input could not be made")
    for note in remove_leaked(left) if leaks_shared_memory(judged) else ():
        say(note)
    if stage.folders and (kept := stage.folders.kept()):
        say(f"The files that the traced run wrote are in {kept}")
    return masked(scrubbed(found, stage.places) if stage.places else found)
