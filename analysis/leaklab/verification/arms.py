"""Make the experiment that verifies a change: the before arm, the user's, and upstream's fix."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from leaklab.environments.lockfile import Lock
from leaklab.environments.patches import Diff
from leaklab.environments.wheels import Say
from leaklab.experiment.cases.fields import TargetName
from leaklab.experiment.cases.folder import CaseFolder
from leaklab.experiment.cases.model import Arm, Case, Comparison
from leaklab.experiment.cases.recipes import Patch
from leaklab.files import is_compiled_source
from leaklab.masking import mask
from leaklab.runner.cases import CaseExperiment
from leaklab.runner.counters.host import this_machine
from leaklab.verification.environments import ArmEnvironment, environment_with
from leaklab.verification.request import Change, Request
from leaklab.workflow.planning.plan import environment_for
from leaklab.workflow.settings import Settings

YOURS, UPSTREAMS, AGAINST_UPSTREAM = "your-fix", "upstream-fix", "against-upstream"
_NOT_UPSTREAMS = ("workaround", "proposed")


def experiment_for(
    request: Request, target: TargetName, settings: Settings, say: Say
) -> CaseExperiment:
    """Return the case with only the arms that are needed. Unchanged arms keep their runs' names."""
    folder = request.folder.on(target)
    case, compiled = folder.case, _compiled_patches(request)
    arms = _Arms(folder, target, say)
    before = arms.add(request.before, "your-before", compiled)
    after = arms.add(request.after, "yours", compiled)
    is_own = not request.after.is_empty
    evidence = "proposed" if is_own else _evidence_of(case, request.after.base)
    comparisons = {YOURS: Comparison(evidence=evidence, before=before, after=after)}
    upstream = upstream_comparison(case, request.before.base)
    if upstream and Change(upstream.after) != request.after:
        is_alike = case.environment_of(upstream.after) == case.environment_of(request.before.base)
        fixed = arms.add(Change(upstream.after), "", compiled if is_alike else ())
        pair = {"before": before, "after": fixed, "expected": None}
        comparisons[UPSTREAMS] = upstream.model_copy(update=pair)
        comparisons[AGAINST_UPSTREAM] = Comparison(evidence=evidence, before=fixed, after=after)
    if case.budget:
        arms.add(Change(case.budget.reference), "", ())
    own = case.targets[target]
    without_gpu = tuple(name for name, base in arms.bases.items() if base in own.without_gpu)
    changed = {"arms": arms.arms, "comparisons": comparisons, "newest": None, "ranking": None}
    changed |= {
        "targets": {target: own.model_copy(update={"without_gpu": without_gpu})},
        "caches": {
            name: one.model_copy(update={"arms": arms.made_from(one.arms)})
            for name, one in case.caches.items()
            if not one.arms or arms.made_from(one.arms)
        },
        # With none, every step would no longer be sampled, and no stored run would serve.
        "scales": {
            name: scale.model_copy(update={"every_step": scale.every_step or bool(case.reported)})
            for name, scale in case.scales.items()
        },
        "reported": (),
    }
    folder = replace(folder, case=case.model_copy(update=changed), added_files=arms.files)
    named = filter(None, (arm.extra for arm in arms.arms.values()))
    choices = ((*settings.extras, *named), settings.repeats)
    return CaseExperiment(
        folder, target, settings.scale, arms.environments, *choices, based_on=arms.bases
    )


def has_upstreams_fix(case: Case, arm: str) -> bool:
    """Tell whether this is the after arm of the case's cited fix."""
    first = case.first_comparison
    return arm == first.after and first.evidence not in _NOT_UPSTREAMS


def upstream_comparison(case: Case, before: str) -> Comparison | None:
    """Return the comparison of upstream's fix for this arm, unless the arm has that fix already."""
    if has_upstreams_fix(case, before):
        return None
    theirs = (one for one in case.comparisons.values() if one.evidence not in _NOT_UPSTREAMS)
    return next((one for one in theirs if one.before == before), None)


def _evidence_of(case: Case, arm: str) -> str:
    return next((one.evidence for one in case.comparisons.values() if one.after == arm), "proposed")


def _compiled_patches(request: Request) -> list[Diff]:
    diffs = request.after.diffs or request.before.diffs
    return diffs if any(diff.needs_a_build for diff in diffs) else []


@dataclass
class _Arms:
    folder: CaseFolder
    target: TargetName
    say: Say
    arms: dict[str, Arm] = field(default_factory=dict)
    bases: dict[str, str] = field(default_factory=dict)
    environments: dict[str, Lock | Path] = field(default_factory=dict)
    files: dict[str, Path] = field(default_factory=dict)

    def made_from(self, bases: Sequence[str]) -> tuple[str, ...]:
        """List the arms that are made from these arms of the case."""
        return tuple(name for name, base in self.bases.items() if base in bases)

    def add(self, change: Change, name: str, compiled: Sequence[Diff]) -> str:
        """Add an arm that is built as the `compiled` patches are, and return its name."""
        case, spec = self.folder.case, change.spec
        base = case.arms[change.base]
        sources = [name for diff in compiled for name in diff.files if is_compiled_source(name)]
        is_compiled_here = _case_compiles(case, change.base, sources)
        from_source = () if is_compiled_here else compiled
        if self._cannot_run(change.base):
            environment = ArmEnvironment(environment_for({}, self.folder, change.base))
        else:
            environment = environment_with(self.folder, change, from_source, self.say)
        # The case's patches make the bug, and would put it into a library that replaces theirs.
        is_replaced = isinstance(environment.source, Path) and bool(spec.python)
        kept = [
            p for p in base.patches if not (is_replaced or self._is_for(p, environment.replaced))
        ]
        patches = [self._added(path) for path in spec.patches]
        unpatched = []
        if is_compiled_here and not case.build_of(change.base):
            patched = [name for diff in change.diffs for name in diff.files]
            added = [name for diff in compiled for name in diff.files if diff.adds(name)]
            unpatched = [name for name in sources if name not in (*patched, *added)]
        script = self._added(spec.program) if spec.program else base.script
        variables = [f"{key}={mask(value, key)}" for key, value in spec.variables.items()]
        words = [*environment.names, *patches, *variables, *[script] * bool(spec.program)]
        words += ["the same files compiled, unpatched"] * bool(unpatched)
        update = {
            "description": f"The arm {change.base}, with {', '.join(map(str, words))}.",
            "patches": (*kept, *(() if from_source else patches)),
            "unpatched_files": (*base.unpatched_files, *unpatched),
            "build": base.build if kept or not base.patches else None,
            "script": script,
            "variables": base.variables | spec.variables,
        }
        name = (f"{change.base}-rebuilt" if change.is_empty else name) if words else change.base
        while words and name in case.arms:
            name += "-2"
        own = {"environment": case.environment_of(change.base)}
        self.arms[name] = base.model_copy(update=own | (update if words else {}))
        self.bases[name], self.environments[name] = change.base, environment.source
        return name

    def _cannot_run(self, base: str) -> bool:
        """Its environment may be gigabytes, and is then not worth installing."""
        may_compile = base in self.folder.case.targets[self.target].without_gpu
        return self.target == "cuda" and not (this_machine().gpus or may_compile)

    def _is_for(self, patch: Patch | str, modules: Sequence[str]) -> bool:
        if isinstance(patch, Patch):
            return patch.package in modules or patch.package.replace("-", "_") in modules
        paths = map(PurePosixPath, Diff.from_file(self.folder.path / patch).files)
        has_go = any("/" in module for module in modules)
        return has_go or any(p.removesuffix(".py") in modules for path in paths for p in path.parts)

    def _added(self, path: Path) -> str:
        """Name a file of the user's so that it hides none of the case's."""
        name = path.name
        while (self.folder.path / name).exists() or self.files.get(name, path) != path:
            name = f"your_{name}"
        self.files[name] = path
        return name


def _case_compiles(case: Case, arm: str, sources: Sequence[str]) -> bool:
    """An arm's own build is known to compile only the files that the arm itself patches."""
    environment = case.environments[case.environment_of(arm)]
    if environment.go or (environment.patch_build and not case.build_of(arm)):
        return True
    own = [patch.file for patch in case.arms[arm].patches if isinstance(patch, Patch)]
    return all(any(PurePosixPath(name).match(file) for file in own) for name in sources)
