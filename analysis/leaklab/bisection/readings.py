"""Install and measure the points of a range, or take their runs from the cache."""

import dataclasses
from contextlib import suppress
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from pydantic import ValidationError

from leaklab.bisection.model import Point, Range, Reading
from leaklab.cases.fields import Record
from leaklab.environments import cache
from leaklab.environments.on_demand import environment_holding
from leaklab.environments.sources import wheel_of
from leaklab.errors import LeaklabError
from leaklab.files import hash_file, hash_value, write_atomically
from leaklab.measure.result import RunRecord
from leaklab.measure.samples import Sample
from leaklab.measure.spec import measuring_code_sha256
from leaklab.trial import runs
from leaklab.trial.request import Request
from leaklab.trial.shadows import refuse_shadowing
from leaklab.trial.siblings import siblings_of
from leaklab.verdict.model import ArmVerdict


class _Stored(Record):
    record: RunRecord
    samples: tuple[Sample, ...]
    others: dict[str, str]


class Reader:
    def __init__(self, request: Request, span: Range, python: Path, display: runs.Display) -> None:
        self._request, self._span, self._python, self._display = request, span, python, display
        self._held: dict[str, str] = {}
        """Each other package's version where it was first seen."""
        self._folder = cache.cached("bisections", self._key(), lambda _: None)

    def _key(self) -> str:
        """Changes with all that decides a run but the point."""
        request, script = self._request, self._request.reproduction.script
        files = siblings_of(script) if script else []
        files += [Path(word) for word in request.reproduction.arguments if _is_file(word)]
        files += [
            wheel_of(source, self._python, self._display.say)
            for source in request.sources("with")
            if not isinstance(source, Requirement)
        ]
        return hash_value(
            [
                measuring_code_sha256(),
                [str(self._python.resolve()), str(Path.cwd()), *request.reproduction.arguments],
                [[str(path), hash_file(path)] for path in files],
                request.options.model_dump(mode="json"),
                request.specs,
            ]
        )[:16]

    def _path(self, point: Point) -> Path:
        return self._folder / f"{hash_value([point.label, point.identity])[:16]}.json"

    def forget(self, point: Point) -> None:
        self._path(point).unlink(missing_ok=True)

    def stored(self, point: Point) -> Reading | None:
        with suppress(FileNotFoundError, ValidationError):
            stored = _Stored.model_validate_json(self._path(point).read_bytes())
            self._held = stored.others | self._held
            _, verdict = runs.judged(stored.record, stored.samples, runs.words_of(self._request))
            return Reading(verdict, stored.others)
        return None

    def measure(self, point: Point, leak: ArmVerdict | None) -> Reading:
        """Long enough to rule out `leak`. A failure is not stored, so it is tried again."""
        request = self._request
        sources = [*request.sources("with"), point.source]
        held = [f"{name}=={version}" for name, version in sorted(self._held.items())]
        try:
            python, pins = environment_holding(self._python, sources, held, self._display.say)
        except LeaklabError as error:
            return Reading(ArmVerdict("not-run", "cannot be installed"), log=str(error))
        if script := request.reproduction.script:
            refuse_shadowing(script, python, [point.source])
        others = dict(pin.split("==") for pin in pins if "==" in pin and " @ " not in pin)
        if self._span.kind == "release":
            others.pop(canonicalize_name(self._span.name), None)
        self._held = others | self._held
        pace = runs.pace_for(request, leak)
        arm = runs.measure(request, point.label, python, pace, self._display, digests=False)
        reading = Reading(arm.verdict, others, measured=True)
        if arm.record.failed:
            return dataclasses.replace(reading, log=arm.record.log_tail)
        stored = _Stored(record=arm.record, samples=tuple(arm.samples), others=others)
        write_atomically(self._path(point), stored.model_dump_json())
        return reading


def _is_file(word: str) -> bool:
    with suppress(OSError, ValueError):
        return Path(word).is_file()
    return False
