"""Turn a request into the program that is started, with its folder, variables, GPU and inputs."""

import ast
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from leaklab.environments.cache import cached
from leaklab.experiment.model import Program
from leaklab.masking import remember
from leaklab.probe.script.loops import has_step
from leaklab.probe.script.sources import source_of
from leaklab.runner.counters.gpu import Gpu, all_gpus, exclusive_gpu, gpus
from leaklab.runner.isolation.guard import Isolation, WatchedCalls
from leaklab.runner.process.launch import Launch, Reproduction
from leaklab.runner.process.probes import with_probe
from leaklab.runner.request import RunRequest
from leaklab.runner.setup.building import built_variables, gpu_variable
from leaklab.runner.setup.folders import RunFolders, run_folders
from leaklab.runner.setup.preloads import with_preloads
from leaklab.runner.setup.references import link_secret_files, resolved, resolved_variables
from leaklab.runner.setup.scratch import (
    NO_THREAD_CACHE,
    PURGE_FREED_PAGES,
    base_variables,
    caller_variables,
    places_of,
    scratch_copy,
)
from leaklab.runner.setup.workspace import SetupError, Workspace
from leaklab.runner.supervisor import supervise
from leaklab.scrub import scrub
from leaklab.store.samples import Progress

Places = Mapping[str, Path]
"""Folders, by the names that they have in a stored text."""


@dataclass(frozen=True)
class Staged:
    launch: Launch
    """With no pace yet."""
    places: Places | None
    """A run in place is its author's to read, and has none."""
    folders: RunFolders | None
    """Where its files are kept, if they are."""


@contextmanager
def staged(
    request: RunRequest, workspace: Workspace, progress: Progress = lambda *_: None
) -> Iterator[Staged]:
    """Yield what to start for a request, while its folders and its GPU are held."""
    program, arm = request.program, request.arm
    with (
        scratch_copy(workspace.folder, program) as scratch,
        _folders_for(program, workspace) as own,
        _gpu_for(request) as gpu,
    ):
        temporary = own.temporary if own else scratch / "tmp"
        inherited = caller_variables if program.in_place else base_variables
        # Each repeat has its own hash order, and every arm has the same ones.
        base = {"PYTHONHASHSEED": str(request.repeat)}
        base |= PURGE_FREED_PAGES if request.asks_growth else {}
        base |= inherited(workspace, temporary)
        if request.asks_growth:  # the scan would take freed chunks in the fast bins for lost
            base["GLIBC_TUNABLES"] = f"glibc.malloc.mxfast=0:{base['GLIBC_TUNABLES']}"
        if request.experiment.metric.is_timed:
            base["GLIBC_TUNABLES"] = base["GLIBC_TUNABLES"].removeprefix(NO_THREAD_CACHE).strip(":")
        if not program.in_place:
            base |= gpu_variable(request) | ({"CUDA_VISIBLE_DEVICES": gpu.uuid} if gpu else {})
        folder = workspace.folder if program.in_place else scratch / "case"
        script = folder / program.script if program.script else None
        if own and own.copied:
            folder, script = own.view_of(folder), script and own.view_of(script)
            base["PWD"] = str(folder)
        link_secret_files(program.secret_files, folder)
        variables = with_preloads(base | resolved_variables(arm.variables), workspace.python)
        variables = built_variables(request, workspace, variables, progress)
        views = (own.overlays, own.private) if own else ((), (temporary,))
        isolation = Isolation(*views, (scratch,), _what_to_watch(request, script))
        # A script in its author's hands chooses its GPUs itself.
        chooses = program.in_place and variables.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")
        launch = Launch(
            _reproduction(program, script),
            workspace.python,
            folder,
            variables,
            program.limits,
            may_freeze=request.asks_growth,
            looks_inside=request.asks_growth,
            is_a_repeat=request.repeat > 1,
            cache_root=workspace.cache_root,
            runs_whole=request.runs_whole,
            gpus=(gpu,) if gpu else all_gpus() if chooses else (),
            shares_gpu=request.shares_gpu,
            isolation=isolation,
            clean_up_s=program.clean_up_s,
        )
        places = places_of(workspace, scratch)

        def prepare(output: Path) -> None:
            """Once for all arms that share an environment and a build."""
            assert arm.prepare
            given = base | resolved_variables(arm.prepare.variables)
            given["LEAKLAB_PREPARED"] = str(output)
            maker = Reproduction(folder / arm.prepare.script)
            variables = built_variables(request, workspace, given, progress)
            outcome = supervise(replace(launch, reproduction=maker, variables=variables), progress)
            if outcome.status != "finished":
                reason = f"could not start: {arm.prepare.script} {outcome.reason}"
                raise SetupError(scrub(outcome.log_tail, places), scrub(reason, places))

        if arm.prepare:
            prepared = str(cached("prepared", arm.prepare.key, prepare, workspace.cache_root))
            launch = replace(launch, variables={**launch.variables, "LEAKLAB_PREPARED": prepared})
        yield Staged(with_probe(launch, scratch), None if program.in_place else places, own)


def _reproduction(program: Program, script: Path | None) -> Reproduction:
    arguments, sampling = tuple(map(resolved, program.arguments)), program.sampling
    url = resolved(sampling.request or "") if sampling else ""
    remember({}, arguments)
    remember({}, [url, sampling.client or ""] if sampling else [])
    return Reproduction(script, arguments, sampling, program.loop, url)


def _folders_for(
    program: Program, workspace: Workspace
) -> AbstractContextManager[RunFolders | None]:
    if not program.keeps_temporary_files:
        return nullcontext()
    beside = [Path(program.script).resolve().parent] if program.script else []
    return run_folders([workspace.folder, *beside] if program.has_own_view else [])


def _what_to_watch(request: RunRequest, script: Path | None) -> WatchedCalls:
    if script and not (request.steps or request.program.sampling):
        try:
            has_a_step = has_step(ast.parse(source_of(str(script))))
        except (SyntaxError, ValueError):  # it may be written for a newer Python than ours
            has_a_step = False
        if request.program.loop or not has_a_step:
            return "writes"
    return "paths" if request.program.has_own_view else "nothing"


def _gpu_for(request: RunRequest) -> AbstractContextManager[Gpu | None]:
    if not request.has_gpu:
        return nullcontext()
    return nullcontext(gpus()[0]) if request.shares_gpu else exclusive_gpu()
