"""From a request to the program that is started: its folder, variables, GPU and inputs."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from leaklab.measure.building import built_variables
from leaklab.measure.commands.probes import with_probe
from leaklab.measure.counters.gpu import Gpu, all_gpus, gpu_to_ourselves, gpus
from leaklab.measure.launch import (
    RETURNING_PAGES,
    base_variables,
    caller_variables,
    places_of,
    scratch_copy,
)
from leaklab.measure.process.program import Program, Reproduction
from leaklab.measure.process.supervisor import supervise
from leaklab.measure.request import RunRequest, SetupError, Workspace
from leaklab.results.samples import Progress
from leaklab.scrub import scrub

Places = Mapping[str, Path]
"""Folders, by the names that they have in a stored text."""


@contextmanager
def staged(
    request: RunRequest, workspace: Workspace, progress: Progress = lambda *_: None
) -> Iterator[tuple[Program, Places | None]]:
    """The program, with no pace yet. A run in place is its author's to read, and has no places."""
    with (
        scratch_copy(workspace.folder, request.files) as scratch,
        _gpu_for(request) as gpu,
    ):
        inherited = caller_variables if request.in_place else base_variables
        # Each repeat has its own hash order, and every arm has the same ones.
        base = {"PYTHONHASHSEED": str(request.repeat)}
        base |= RETURNING_PAGES if request.asks_growth else {}
        base |= inherited(workspace.python, scratch, isolated=workspace.isolated)
        if not request.in_place:
            base |= request.gpu_variable | ({"CUDA_VISIBLE_DEVICES": gpu.uuid} if gpu else {})
        folder = workspace.folder if request.in_place else scratch / "case"
        script = folder / request.script if request.script else None
        variables = built_variables(request, workspace, {**base, **request.variables})
        # A script in its author's hands chooses its GPUs itself.
        chooses = request.in_place and variables.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")
        program = Program(
            Reproduction(script, request.arguments, request.sampling, request.loop),
            workspace.python,
            folder,
            variables,
            request.limits,
            digests=request.compares_outputs,
            may_freeze=request.asks_growth,
            looks_inside=request.asks_growth,
            runs_whole=request.runs_whole,
            gpus=(gpu,) if gpu else all_gpus() if chooses else (),
            is_given_a_gpu=gpu is not None,
            shares_gpu=request.shares_gpu,
            clean_up_s=request.clean_up_s,
        )
        places = places_of(workspace, scratch)

        def prepare(output: Path) -> None:
            """Once for all arms that share an environment and a build."""
            assert request.prepare
            own = {**base, **request.prepare.variables, "LEAKLAB_PREPARED": str(output)}
            maker = Reproduction(folder / request.prepare.script)
            variables = built_variables(request, workspace, own)
            outcome = supervise(replace(program, reproduction=maker, variables=variables), progress)
            if outcome.status != "finished":
                reason = f"could not start: {request.prepare.script} {outcome.reason}"
                raise SetupError(scrub(outcome.log_tail, places), scrub(reason, places))

        if request.prepare and workspace.cached:
            prepared = str(workspace.cached("prepared", request.prepare.key, prepare))
            program = replace(
                program, variables={**program.variables, "LEAKLAB_PREPARED": prepared}
            )
        yield with_probe(program, scratch), None if request.in_place else places


def _gpu_for(request: RunRequest) -> AbstractContextManager[Gpu | None]:
    if not request.has_gpu:
        return nullcontext()
    return nullcontext(gpus()[0]) if request.shares_gpu else gpu_to_ourselves()
