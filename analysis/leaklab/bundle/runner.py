"""Measure the bundle's cases in interpreters that are installed here. It needs no network."""

import argparse
import json
import pickle
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from leaklab.bundle import EXPERIMENTS, MANIFEST, results
from leaklab.bundle.cells import BundledCell, interpreters_of, named_pythons
from leaklab.bundle.measuring import Measurer
from leaklab.errors import (
    EXIT_FAILED,
    EXIT_INCONCLUSIVE,
    EXIT_INTERRUPTED,
    InputError,
    LeaklabError,
    message_of,
)
from leaklab.runner.counters.host import require_linux
from leaklab.units import counted

DEFAULT_RESULTS = "leaklab-results"
MOST_MINUTES = 100_000


class _OutOfTime(KeyboardInterrupt):
    """Ends the run in hand as an interrupt does."""


def main(unpacked: str) -> int:
    """Run the bundle that was unpacked to this folder, and return its exit code."""
    root = Path(unpacked)
    entries = json.loads((root / MANIFEST).read_bytes())
    arguments = _parser(entries).parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that clean-up runs
    try:
        require_linux()
        if arguments.jobs < 1:
            raise InputError(f"--jobs {arguments.jobs}: give 1 or more.")
        entries = _chosen(entries, arguments.cases)
        named = named_pythons(arguments.python, entries)
        output = Path(arguments.output).expanduser().resolve()
        experiments = pickle.loads((root / EXPERIMENTS).read_bytes())
        cells = [
            BundledCell(e, interpreters_of(e, named), output / e["place"], experiments[e["place"]])
            for e in entries
        ]
        if results.zip_beside(output).exists():
            results.unpack(results.zip_beside(output), output)
        for cell in cells:
            cell.require_resumable()
        measurer = Measurer(Path(sys.argv[0]).absolute(), root, output, arguments.jobs)
        _measure(cells, measurer, arguments.minutes)
    except (LeaklabError, OSError) as error:
        print(message_of(error), file=sys.stderr)
        return getattr(error, "exit_code", EXIT_FAILED)
    except KeyboardInterrupt:
        print("Interrupted. The same command resumes.", file=sys.stderr)
        return EXIT_INTERRUPTED
    return _say_result(cells, measurer)


def _measure(cells: Sequence[BundledCell], measurer: Measurer, minutes: float | None) -> None:
    def stop(*_: object) -> None:
        raise _OutOfTime

    if minutes is not None and not 0 < minutes <= MOST_MINUTES:
        raise InputError(f"--minutes {minutes:g}: give a number above 0, up to {MOST_MINUTES}.")
    # Failures are tried again only once every run has a result, or they could use up each call.
    retry = all(cell.stored(key) for cell in cells for key in cell.requests)
    signal.signal(signal.SIGALRM, stop)
    with suppress(_OutOfTime):
        signal.setitimer(signal.ITIMER_REAL, 60 * (minutes or 0))
        measurer.measure(cells, retry=retry)
        signal.setitimer(signal.ITIMER_REAL, 0)


def _say_result(cells: Sequence[BundledCell], measurer: Measurer) -> int:
    requests = ((cell, request) for cell in cells for request in cell.requests.values())
    records = [cell.stored(one.key) for cell, one in requests if not one.arm.skip_reason]
    failures = sum(one["status"] not in ("finished", "not-run") for one in filter(None, records))
    failed = f"FAILED: {counted(failures, 'run')}. " if failures else ""
    packed = results.zip_beside(measurer.output).name
    if not all(records) or not all((cell.folder / "cell.json").exists() for cell in cells):
        wanted = ", ".join(sorted(measurer.missing_pieces))
        bring = f"Put {wanted} beside the bundle. " if wanted else ""
        left = f"{records.count(None)} of {counted(len(records), 'run')} left"
        print(f"{failed}{left}. {bring}The same command resumes, wherever {packed} is.")
        return EXIT_INCONCLUSIVE
    print(f"{failed}Copy {packed} to a machine with leaklab, and give it to `leaklab report`.")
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
    python = "this arm's interpreter (default: this one, where the case allows it)"
    add("--python", action="append", default=[], metavar="ARM=PATH", help=python)
    add("--output", default=DEFAULT_RESULTS, metavar="FOLDER", help=f"default: {DEFAULT_RESULTS}")
    add("--minutes", type=float, metavar="N", help="stop after so long; the next call resumes")
    jobs = "make so many runs at a time, on one GPU that they share (default: 1)"
    add("--jobs", type=int, default=1, metavar="N", help=jobs)
    return parser


def _chosen(entries: Sequence[Any], wanted: Sequence[str]) -> list[Any]:
    names = dict.fromkeys(entry["cell"]["case"] for entry in entries)
    for name in wanted:
        if name.lower() not in names:
            raise InputError(f"The bundle has no case {name!r}; choose from {', '.join(names)}.")
    chosen = [name.lower() for name in wanted] or list(names)
    return [entry for entry in entries if entry["cell"]["case"] in chosen]
