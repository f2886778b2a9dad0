"""Define what a case.yaml holds. The docstrings become the JSON Schema and the reference."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from leaklab.counters import COUNTERS
from leaklab.experiment import model as experiment
from leaklab.experiment.cases.fields import (
    AnyCase,
    Duration,
    Evidence,
    InnerPath,
    Kind,
    Link,
    Name,
    Question,
    Record,
    Repeats,
    ScaleName,
    Size,
    TargetName,
    Text,
    Variables,
)
from leaklab.experiment.cases.recipes import Build, Environment, Limits, PatchOrFile
from leaklab.experiment.model import DecidedVerdict
from leaklab.units import StepWording

MAX_STEPS = 100_000_000
SHORTEST_TICK_S = 0.01
NEWEST_EXTRA = "newest"
NEWEST_COMPARISON = "the newest release"  # which no comparison of a case can be named


class Bug(Record):
    summary: Text
    """This says what goes wrong, in plain words."""
    url: Link | None = None
    related: tuple[Link, ...] = ()


class Fix(Record):
    summary: Text
    """This says what the fix does, in plain words."""
    url: Link | None = None
    status: Annotated[Literal["merged", "open", "closed", "none"], AnyCase] = "none"
    """This is what became of it upstream. `closed` means closed without a merge."""


class Arm(Record):
    description: Text | None = None
    environment: Name | None = None
    """The arm runs in this environment. It must be named if the case has more than one."""
    script: Text | None = None
    """This replaces the case's script in this arm."""
    steps: int | None = Field(default=None, ge=1, le=MAX_STEPS)
    """This replaces the scale's number of steps in this arm."""
    repeats: Repeats | None = None
    """This replaces the scale's number of runs in this arm."""
    targets: tuple[TargetName, ...] = ()
    """An arm that nothing is compared with can be limited to these targets."""
    patches: tuple[PatchOrFile, ...] = ()
    """These change the arm's own copy of packages. Each names a patch file, or lists edits."""
    unpatched_files: tuple[InnerPath, ...] = ()
    """These files, named as in a diff, are compiled as if they were patched. It is for controls."""
    build: Build | None = None
    """This replaces the case's build in this arm."""
    extra: Name | None = None
    """The arm is run only when this extra is turned on."""
    variables: Variables = Field(default_factory=dict)


class Comparison(Record):
    evidence: Evidence
    before: Name = "before"
    after: Name = "after"
    description: Text | None = None
    expected: Annotated[DecidedVerdict, AnyCase] | None = None
    """An audit holds the measured verdict against this one, which has no say in it."""


class Ranking(Record):
    """This ranks arms in one table, on growth, steady memory, peak and time per step."""

    arms: tuple[Name, ...] = Field(min_length=2)
    by: Annotated[experiment.RankedFigure, AnyCase] = "peak"
    """The table is sorted by this figure."""
    description: Text | None = None


class Newest(Record):
    """This looks for the bug in its library's newest release. Give `package` or `not_run`."""

    package: Text | None = None
    """This is the library's name in the arm's lock."""
    arm: Name = "newest"
    """This arm is held against the first before arm. Unless a comparison names it, it needs
    `--extra newest`, and `leaklab lock --newest` moves its environment on."""
    not_run: Text | None = None
    """This says why the reproduction cannot run on the newest release."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.package) == bool(self.not_run):
            raise ValueError("give either package or not_run")
        return self


class Target(Record):
    not_run: Text | None = None
    """This says why the case cannot run on this target on any machine."""
    environments: dict[Name, Name] = Field(default_factory=dict)
    """On this target, each environment that is named here is replaced by the other."""
    extra: Name | None = None
    """Locked environments are installed for this target only when this extra is turned on."""
    without_gpu: tuple[Name, ...] = ()
    """On cuda, these arms run with no GPU too. They then compile, and execute nothing."""
    without_gpu_note: Text | None = None
    """This says what those arms then do and leave out. It goes into each of their verdicts."""
    variables: Variables = Field(default_factory=dict)


class Sampling(Record):
    """This says when a program that has no step() is sampled. Give one key."""

    protocol: bool = False
    """The program reports each step in the line protocol."""
    match: str | None = Field(default=None, min_length=1)
    """Each line of its output in which this regular expression is found is a step."""
    every: Duration | None = None
    """It is sampled by the clock, this often."""
    request: Link | None = None
    """It is a server, and each GET of this URL is a step."""
    client: Text | None = None
    """It is a server, and each run of this shell command is a step."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(map(bool, (self.protocol, self.match, self.every, self.request, self.client))) != 1:
            raise ValueError("give one of protocol, match, every, request and client")
        if self.request:
            parts = urlsplit(self.request)
            if not parts.hostname or parts.port == 0 or re.search(r"[\s@]", parts.netloc):
                raise ValueError("request must be a URL such as http://localhost:8000/path")
        if self.every and self.every < SHORTEST_TICK_S:
            raise ValueError(f"every must be {SHORTEST_TICK_S} s or more")
        try:
            re.compile(self.match or "")
        except re.error as error:
            raise ValueError(f"match is not a regular expression ({error}); correct it") from None
        return self


def step_wording_for(sampling: Sampling | None, name: str = "step") -> StepWording:
    """Return how the steps of a program with this sampling are spoken of."""
    name = "request" if name == "step" and sampling and sampling.request else name
    return StepWording(name, sampling.every if sampling else None)


class Scale(Record):
    steps: int | None = Field(default=None, ge=1, le=MAX_STEPS)
    """Each run makes this many steps. Without it, growth is measured until it is clear."""
    time_budget: Duration = experiment.DEFAULT_TIME_BUDGET_S
    """A run has this much time for its steps, if their number is not given."""
    repeats: Repeats = 3
    every_step: bool = False
    """Sample each of up to 10,000 steps. That is slower, and leaves out the census of objects."""
    description: Text | None = None
    variables: Variables = Field(default_factory=dict)
    allowance: Size | None = None
    """For retention at a phase, this is the most that the phase should need."""


class Budget(Record):
    reference: Name
    """This arm's peak sets the memory budget."""
    factor: float = Field(ge=1, le=100)
    """The budget is this many times that peak."""


class Cache(Record):
    """This declares a cache whose bound leaklab cannot read. Its filling is then no leak."""

    entries: int = Field(ge=1)
    """It keeps at most this many entries."""
    entry_size: Size
    """One entry takes this much memory, to within a tenth."""
    entries_per_step: float = Field(default=1, gt=0, allow_inf_nan=False)
    arms: tuple[Name, ...] = ()
    """These arms have it. With none named, all do."""


class OwnCounter(Record):
    """The program reports this counter in the line protocol. It is charted, and not judged."""

    label: Text
    meaning: Text | None = None


class Figure(Record):
    """This gives a figure from the upstream report, and says where to read ours."""

    label: Text
    value: Size
    arm: Name
    counter: str = "rss_bytes"
    step: int = Field(ge=0)
    """Our figure is the level after this step. Step 0 is set-up."""
    phase: Text | None = None
    """It is the level at this phase of the step instead."""
    since_step: int | None = Field(default=None, ge=0)
    """It is the growth per step instead, from this step to the other."""
    explanation: Text | None = None
    """This is shown if the faithful scale differs by more than a quarter."""

    @model_validator(mode="after")
    def _readable(self) -> Self:
        sizes = [name for name, counter in COUNTERS.items() if counter.unit == "bytes"]
        if self.counter not in sizes:
            raise ValueError(f"{self.counter!r} is not a counter; use one of {', '.join(sizes)}")
        if self.since_step is not None and self.since_step >= self.step:
            raise ValueError("since_step must come before step")
        return self


class EnvironmentsFile(Record):
    environments: dict[Name, Environment]


class Case(Record):
    """One memory bug and its fix."""

    title: Text
    library: Text | None = None
    """This project has the bug. Its name is a tag too."""
    kind: Kind | None = None
    """This says what grows, or why nothing does. It sorts the case, and affects no verdict."""
    tags: tuple[Name, ...] = ()
    """These words select the case. If some cases have `default`, only those run unasked."""
    retired: Text | None = None
    """This says why the case can no longer run. It keeps its name and its page."""
    bug: Bug
    fix: Fix
    notes: tuple[Text, ...] = ()
    """These say what a reader must know to weigh the result."""
    question: Question
    step_name: Text = "step"
    """Verdicts use this word for one step, such as build."""
    phase: Text | None = None
    """For retention, memory is judged at this phase, which step() yields."""
    budget: Budget | None = None
    """For the question `budget`, this sets the memory budget."""
    script: Text = "repro.py"
    command: tuple[str, ...] = ()
    """This program runs in place of the script. It needs `sampling`, except for a peak."""
    arguments: tuple[str, ...] = ()
    """These are given to the script."""
    secret_files: dict[InnerPath, Text] = Field(default_factory=dict)
    """These files stay out of the folder. Each name has the variable that holds its path."""
    sampling: Sampling | None = None
    loop: int | None = Field(default=None, ge=1)
    """For a script with no step(), take the loop on this line and not the one that is found."""
    prepare: Text | None = None
    """This script writes large inputs to $LEAKLAB_PREPARED once, and is not judged."""
    build: Build | None = None
    cores: int = Field(default=1, ge=1)
    """A run needs this many cores to itself, as for a race. With fewer, it is not run."""
    counters: dict[Name, OwnCounter] = Field(default_factory=dict)
    caches: dict[Name, Cache] = Field(default_factory=dict)
    """For growth, these declare the caches whose bounds leaklab cannot read."""
    extras: dict[Name, Text] = Field(default_factory=dict)
    """These are off unless the user asks with --extra. Each has a sentence that says why."""
    environments_file: Text | None = None
    """This file in the folder has further `environments`. It may be a link into ../_shared."""
    environments: dict[Name, Environment] = Field(min_length=1)
    arms: dict[Name, Arm] = Field(min_length=2)
    comparisons: dict[Name, Comparison] = Field(min_length=1)
    ranking: Ranking | None = None
    newest: Newest | None = None
    targets: dict[TargetName, Target] = Field(default={"llvm": Target()}, min_length=1)
    scales: dict[ScaleName, Scale] = Field(min_length=1)
    limits: Limits = Limits()
    reported: tuple[Figure, ...] = ()

    @property
    def labels(self) -> list[str]:
        """Return the words that select the case."""
        return [word.lower() for word in (self.library, self.kind, *self.tags) if word]

    @property
    def step_wording(self) -> StepWording:
        return step_wording_for(self.sampling, self.step_name)

    @property
    def own_environments(self) -> list[str]:
        """List the environments, without targets' replacements and the newest release's."""
        others = {name for target in self.targets.values() for name in target.environments.values()}
        if self.moving_arm:
            others.add(self.arms[self.moving_arm].environment or "")
        return [name for name in self.environments if name not in others] or [*self.environments]

    @property
    def is_traceable(self) -> bool:
        protocol = self.sampling and self.sampling.protocol
        return self.question == "growth" and not protocol

    @property
    def compared_arms(self) -> list[str]:
        pairs = [(each.before, each.after) for each in self.comparisons.values()]
        return [arm for arm in self.arms if any(arm in pair for pair in pairs)]

    @property
    def first_comparison(self) -> Comparison:
        return next(iter(self.comparisons.values()))

    @property
    def newest_arm(self) -> str | None:
        newest = self.newest
        return newest.arm if newest and newest.package and newest.arm in self.arms else None

    @property
    def moving_arm(self) -> str | None:
        """Return the newest release's arm, unless a comparison rests on its version."""
        return None if self.newest_arm in self.compared_arms else self.newest_arm

    @property
    def all_extras(self) -> dict[str, str]:
        why = "It tries the library's newest release, on which no comparison rests."
        return ({NEWEST_EXTRA: why} if self.moving_arm else {}) | self.extras

    def extra_of(self, arm: str) -> str | None:
        """Return the extra that turns an arm on, if it needs one."""
        return self.arms[arm].extra or (NEWEST_EXTRA if arm == self.moving_arm else None)

    def on(self, target: TargetName) -> Self:
        """Return the case with this target's arms, each in the environment that it has there."""
        others = self.targets[target].environments if target in self.targets else {}
        arms = {
            name: arm.model_copy(update={"environment": others[self.environment_of(name)]})
            if self.environment_of(name) in others
            else arm
            for name, arm in self.arms.items()
            if target in (arm.targets or [target])
        }
        reported = tuple(figure for figure in self.reported if figure.arm in arms)
        return self.model_copy(update={"arms": arms, "reported": reported})

    def environment_of(self, arm: str) -> str:
        """Return the name of an arm's environment."""
        return self.arms[arm].environment or self.own_environments[0]

    def script_of(self, arm: str) -> str:
        """Return the name of an arm's script."""
        return self.arms[arm].script or self.script

    def steps_of(self, arm: str, scale: ScaleName) -> int | None:
        """Return an arm's number of steps at that scale, if it is fixed."""
        return self.arms[arm].steps or self.scales[scale].steps

    def build_of(self, arm: str) -> Build | None:
        """Return an arm's own build, or else the case's."""
        return self.arms[arm].build or self.build

    def patch_build_of(self, arm: str) -> Build | None:
        """Return the build that compiles an arm's patches, unless it has a build of its own."""
        own = self.arms[arm]
        if self.build_of(arm) or not (own.patches or own.unpatched_files):
            return None
        return self.environments[self.environment_of(arm)].patch_build

    def builds_of(self, arm: str) -> tuple[Build, ...]:
        """Return the build of an arm's environment, and then the arm's own."""
        own = self.build_of(arm) or self.patch_build_of(arm)
        return tuple(filter(None, (self.environments[self.environment_of(arm)].build, own)))

    def metric(self, scale: ScaleName) -> experiment.Metric:
        """Return what the judge is told of the case at that scale."""
        caches = {
            arm: tuple(
                experiment.DeclaredCache(name, one.entries, one.entry_size, one.entries_per_step)
                for name, one in self.caches.items()
                if arm in (one.arms or self.arms)
            )
            for arm in self.arms
        }
        kind = "peak" if self.question == "budget" else self.question
        reference, factor = (
            (self.budget.reference, self.budget.factor) if self.budget else (None, 1)
        )
        allowance_bytes = self.scales[scale].allowance
        is_timed = bool(self.ranking) and self.question == "peak"
        return experiment.Metric(
            kind,
            self.step_wording,
            caches,
            self.phase,
            allowance_bytes,
            reference,
            factor,
            is_timed,
        )

    @property
    def all_comparisons(self) -> dict[str, experiment.Comparison]:
        """Return the case's own comparisons, and that of the newest release if it has one."""
        found = {n: experiment.Comparison(c.before, c.after) for n, c in self.comparisons.items()}
        if self.newest_arm:
            before = self.first_comparison.before
            found[NEWEST_COMPARISON] = experiment.Comparison(before, self.newest_arm, False)
        return found

    def takes_interpreter(self, arm: str) -> bool:
        """Tell whether a Python of the user's can stand in for the arm's whole environment."""
        environment = self.environments[self.environment_of(arm)]
        return environment.has_python and not environment.go

    def build_variables_of(self, arm: str, target: TargetName) -> dict[str, str]:
        """Return the variables of an arm's environment and target, which its build gets."""
        environment = self.environments[self.environment_of(arm)]
        return environment.variables | self.targets[target].variables

    def shared_variables_of(self, arm: str, target: TargetName, scale: ScaleName) -> dict[str, str]:
        """Return the build's variables with the scale's, which `prepare` gets."""
        return self.build_variables_of(arm, target) | self.scales[scale].variables

    def variables_of(self, arm: str, target: TargetName, scale: ScaleName) -> dict[str, str]:
        """Return all the variables that an arm's runs get."""
        return self.shared_variables_of(arm, target, scale) | self.arms[arm].variables
