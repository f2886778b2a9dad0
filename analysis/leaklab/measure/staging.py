"""From a request to the program that is started: its folder, variables, GPU and inputs."""

import ast
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from leaklab.masking import remember
from leaklab.measure.building import built_variables
from leaklab.measure.commands.probes import with_probe
from leaklab.measure.counters.gpu import Gpu, all_gpus, gpu_to_ourselves, gpus
from leaklab.measure.folders import RunFolders, run_folders
from leaklab.measure.inside.script.loops import has_step
from leaklab.measure.inside.script.sources import source_of
from leaklab.measure.isolation.guard import Isolation, Watched
from leaklab.measure.launch import (
    RETURNING_PAGES,
    base_variables,
    caller_variables,
    places_of,
    scratch_copy,
)
from leaklab.measure.process.program import Program, Reproduction
from leaklab.measure.process.supervisor import supervise
from leaklab.measure.references import link_secret_files, resolved, resolved_variables
from leaklab.measure.request import RunRequest, SetupError, Workspace
from leaklab.results.samples import Progress
from leaklab.scrub import scrub

Places = Mapping[str, Path]
"""Folders, by the names that they have in a stored text."""


@dataclass(frozen=True)
class Staged:
    program: Program
    """With no pace yet."""
    places: Places | None
    """A run in place is its author's to read, and has none."""
    folders: RunFolders | None
    """Where its files are kept, if they are."""


@contextmanager
def staged(
    request: RunRequest, workspace: Workspace, progress: Progress = lambda *_: None
) -> Iterator[Staged]:
    with (
        scratch_copy(workspace.folder, request.files) as scratch,
        _folders_for(request, workspace) as own,
        _gpu_for(request) as gpu,
    ):
        temporary = own.temporary if own else scratch / "tmp"
        inherited = caller_variables if request.in_place else base_variables
        # Each repeat has its own hash order, and every arm has the same ones.
        base = {"PYTHONHASHSEED": str(request.repeat)}
        base |= RETURNING_PAGES if request.asks_growth else {}
        base |= inherited(workspace.python, temporary, isolated=workspace.isolated)
        if not request.in_place:
            base |= request.gpu_variable | ({"CUDA_VISIBLE_DEVICES": gpu.uuid} if gpu else {})
        folder = workspace.folder if request.in_place else scratch / "case"
        script = folder / request.script if request.script else None
        if own and own.copied:
            folder, script = own.view_of(folder), script and own.view_of(script)
            base["PWD"] = str(folder)
        link_secret_files(request.secret_files, folder)
        variables = built_variables(
            request, workspace, base | resolved_variables(request.variables)
        )
        isolation = Isolation(
            own.overlays if own else (),
            own.private if own else (temporary,),
            (scratch,),
            _what_to_watch(request, script),
        )
        # A script in its author's hands chooses its GPUs itself.
        chooses = request.in_place and variables.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")
        program = Program(
            _reproduction(request, script),
            workspace.python,
            folder,
            variables,
            request.limits,
            digests=request.compares_outputs,
            may_freeze=request.asks_growth,
            looks_inside=request.asks_growth,
            runs_whole=request.runs_whole,
            gpus=(gpu,) if gpu else all_gpus() if chooses else (),
            shares_gpu=request.shares_gpu,
            isolation=isolation,
            clean_up_s=request.clean_up_s,
        )
        places = places_of(workspace, scratch)

        def prepare(output: Path) -> None:
            """Once for all arms that share an environment and a build."""
            assert request.prepare
            given = base | resolved_variables(request.prepare.variables)
            given["LEAKLAB_PREPARED"] = str(output)
            maker = Reproduction(folder / request.prepare.script)
            variables = built_variables(request, workspace, given)
            outcome = supervise(replace(program, reproduction=maker, variables=variables), progress)
            if outcome.status != "finished":
                reason = f"could not start: {request.prepare.script} {outcome.reason}"
                raise SetupError(scrub(outcome.log_tail, places), scrub(reason, places))

        if request.prepare and workspace.cached:
            prepared = str(workspace.cached("prepared", request.prepare.key, prepare))
            program = replace(
                program, variables={**program.variables, "LEAKLAB_PREPARED": prepared}
            )
        yield Staged(with_probe(program, scratch), None if request.in_place else places, own)


def _reproduction(request: RunRequest, script: Path | None) -> Reproduction:
    arguments, sampling = tuple(map(resolved, request.arguments)), request.sampling
    url = resolved(sampling.request or "") if sampling else ""
    remember({}, arguments)
    remember({}, [url, sampling.client or ""] if sampling else [])
    return Reproduction(script, arguments, sampling, request.loop, url)


def _folders_for(
    request: RunRequest, workspace: Workspace
) -> AbstractContextManager[RunFolders | None]:
    if not request.keeps_files:
        return nullcontext()
    beside = [Path(request.script).resolve().parent] if request.script else []
    return run_folders([workspace.folder, *beside] if request.is_compared else [])


def _what_to_watch(request: RunRequest, script: Path | None) -> Watched:
    if script and not (request.steps or request.sampling):
        try:
            has_a_step = has_step(ast.parse(source_of(str(script))))
        except (SyntaxError, ValueError):  # it may be written for a newer Python than ours
            has_a_step = False
        if request.loop or not has_a_step:
            return "writes"
    return "paths" if request.is_compared else "nothing"


def _gpu_for(request: RunRequest) -> AbstractContextManager[Gpu | None]:
    if not request.has_gpu:
        return nullcontext()
    return nullcontext(gpus()[0]) if request.shares_gpu else gpu_to_ourselves()
