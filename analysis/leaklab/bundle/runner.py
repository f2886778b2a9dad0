"""Measure the bundle's cases in interpreters that are installed here. It needs no network."""

import argparse
import dataclasses
import json
import shutil
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

from leaklab.bundle import DEFAULT_BUNDLE
from leaklab.errors import EXIT_FAILED, EXIT_INTERRUPTED, InputError, LeaklabError
from leaklab.files import hash_value, write_atomically
from leaklab.measure.host import installed_packages, require_linux
from leaklab.measure.job import Job, Site, kept_below, obstacle_of, this_machine
from leaklab.measure.pace import Look
from leaklab.measure.performing import perform, recorded, unmet_outcome
from leaklab.measure.samples import write_run
from leaklab.measure.supervisor import Outcome
from leaklab.units import counted

MANIFEST, CASES = "leaklab-bundle.json", "cases"
DEFAULT_OUTPUT = "leaklab-results"
# No verdict can be reached here, so a run with no number of steps takes its whole time budget.
LEAST_SAMPLES = 24
LOG_LINES = 10


def main(unpacked: str) -> int:
    root = Path(unpacked)
    entries = json.loads((root / MANIFEST).read_bytes())
    arguments = _parser(entries).parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that clean-up runs
    try:
        require_linux()
        entries = _chosen(entries, arguments.cases)
        named = _named_pythons(arguments.python, entries)
        pythons = [_pythons_of(entry, named) for entry in entries]
        output = Path(arguments.output).expanduser()
        for entry in entries:
            if (output / entry["place"] / "cell.json").exists():
                raise InputError(f"{output / entry['place']}: has results. Use another --output.")
        runner = _Runner(root, output)
        failures = sum(map(runner.measure_cell, entries, pythons))
    except LeaklabError as error:
        print(error, file=sys.stderr)
        return error.exit_code
    except OSError as error:
        print(f"{error}. Correct that and run again.", file=sys.stderr)
        return EXIT_FAILED
    except KeyboardInterrupt:
        print("Interrupted. Finished cases are kept.", file=sys.stderr)
        return EXIT_INTERRUPTED
    failed = f"FAILED: {counted(failures, 'run')}. " if failures else ""
    print(f"{failed}Copy {output} to a machine with leaklab, and give it to `leaklab report`.")
    return EXIT_FAILED if failures else 0


def _parser(entries: Sequence[Any]) -> argparse.ArgumentParser:
    arms = {entry["cell"]["case"]: ", ".join(entry["environments"]) for entry in entries}
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="cases and their arms:\n" + "".join(f"  {c}: {a}\n" for c, a in arms.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="only these cases (default: all)")
    add(
        "--python",
        action="append",
        default=[],
        metavar="ARM=PATH",
        help="this arm's interpreter (default: this one, if the case has a single environment)",
    )
    add("--output", default=DEFAULT_OUTPUT, metavar="FOLDER", help=f"default: {DEFAULT_OUTPUT}")
    return parser


def _chosen(entries: Sequence[Any], wanted: Sequence[str]) -> list[Any]:
    names = dict.fromkeys(entry["cell"]["case"] for entry in entries)
    for name in wanted:
        if name.lower() not in names:
            raise InputError(f"The bundle has no case {name!r}; choose from {', '.join(names)}.")
    chosen = [name.lower() for name in wanted] or list(names)
    return [entry for entry in entries if entry["cell"]["case"] in chosen]


def _named_pythons(flags: Sequence[str], entries: Sequence[Any]) -> dict[str, Path]:
    arms = dict.fromkeys(arm for entry in entries for arm in entry["environments"])
    named = {}
    for flag in flags:
        arm, _, name = flag.partition("=")
        if arm.lower() not in arms or not name:
            raise InputError(f"--python {flag}: write ARM=PATH, with one of {', '.join(arms)}.")
        if not (found := shutil.which(Path(name).expanduser() if "/" in name else name)):
            raise InputError(f"--python {flag}: is not a program. Give the path of a Python.")
        named[arm.lower()] = Path(found).absolute()
    return named


def _pythons_of(entry: Any, named: Mapping[str, Path]) -> dict[str, Path]:
    """Environments differ for a reason, so one interpreter never stands for two unless named."""
    environments = entry["environments"]
    if len(set(environments.values())) == 1:
        return {arm: named.get(arm, Path(sys.executable)) for arm in environments}
    if not named.keys() & environments.keys():
        listing = ", ".join(f"{arm} ({name})" for arm, name in environments.items())
        raise InputError(
            f"{entry['cell']['case']}: its arms have different environments: {listing}. "
            "Give --python ARM=PATH for each arm that is to run."
        )
    return {arm: named[arm] for arm in environments if arm in named}


def _plain(value: Any, key: str = "") -> Any:
    """A job, or a part of one, from its JSON."""
    if isinstance(value, list):
        return tuple(map(_plain, value))
    if isinstance(value, dict) and key != "variables":
        return SimpleNamespace(**{name: _plain(part, name) for name, part in value.items()})
    return value


@dataclasses.dataclass
class _Runner:
    root: Path
    output: Path
    sites: dict[tuple[str, Path], Site] = dataclasses.field(default_factory=dict)

    def measure_cell(self, entry: Any, pythons: Mapping[str, Path]) -> int:
        """One run after the other. Returns how many failed."""
        folder, failures = self.output / entry["place"], 0
        folder.mkdir(parents=True, exist_ok=True)
        for run in entry["runs"]:
            record = self._measure(run, pythons, entry["time_budget_s"], folder / run["file"])
            done = f"{counted(record['steps'], 'step')} in {record['duration_s']:.0f} s"
            label = "{case} {target} {arm} #{repeat}".format(**record)
            print(f"{label}: {record['reason'] or done}", flush=True)
            if record["status"] not in ("finished", "not-run"):
                failures += 1
                for line in record["log_tail"].splitlines()[-LOG_LINES:]:
                    print(f"    {line[:300]}")
        others = {a: p for a, p in pythons.items() if p != Path(sys.executable)}
        named = pythons if len(set(entry["environments"].values())) > 1 else others
        flags = "".join(f" --python {arm}=path/to/python" for arm in named)
        command = f"{entry['cell']['command']}\npython3 {DEFAULT_BUNDLE}{flags}"
        cell = json.dumps(entry["cell"] | {"command": command}, indent=1)
        write_atomically(folder / "cell.json", cell + "\n")
        return failures

    def _measure(self, run: Any, pythons: Mapping[str, Path], budget_s: float, path: Path) -> Any:
        identity, plain = run["identity"], _plain(run["job"])
        python = pythons.get(identity["arm"])
        if python is None and not plain.left_off:
            plain.left_off = f"The bundle was given no interpreter for the arm {identity['arm']}."
        job = cast(Job, plain)

        def is_over(look: Look) -> bool:
            return look.stepping_s >= budget_s and len(look.levels) > LEAST_SAMPLES

        def run_it() -> Outcome:
            assert python is not None
            try:
                return perform(job, self._site(identity["case"], python), lambda *_: None, is_over)
            except LeaklabError as error:
                return unmet_outcome(error, self.root)

        measured, samples = recorded(job, run_it)
        packages = (
            installed_packages(python) if python and not obstacle_of(job, this_machine()) else []
        )
        record = {"format": 1, **identity, **measured, "attempt": 1, "packages": packages}
        write_run(path, json.dumps(record), samples)
        return record

    def _site(self, case: str, python: Path) -> Site:
        kept = self.root / "kept" / hash_value([case, str(python)])[:16]
        site = Site(self.root / CASES / case, python, kept_below(kept), kept)
        return self.sites.setdefault((case, python), site)
