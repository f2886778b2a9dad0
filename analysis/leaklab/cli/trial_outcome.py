"""Run a check or a verification, and give its result in each form that was asked for."""

import argparse
import json
import os
import sys
import tempfile
import textwrap
from collections.abc import Callable
from pathlib import Path

from leaklab.cli.live import LiveDisplay, PlainDisplay
from leaklab.cli.trial_options import request_from
from leaklab.errors import InputError, LeaklabError
from leaklab.files import write_atomically
from leaklab.measure.samples import samples_csv
from leaklab.report.summary import FORMAT
from leaklab.report.trial import Trial
from leaklab.trial.request import Request
from leaklab.trial.runs import Display

LOG_LINES = 12
_NEXT_STEPS = {
    "memory-limit": "If it needs that much, raise --memory.",
    "timeout": "If it needs that long, raise --timeout.",
}


def run_and_show(run: Callable[[Request, Display], Trial], arguments: argparse.Namespace) -> int:
    try:
        request = request_from(arguments)
        files = _files(arguments, request)
        trial = run(request, LiveDisplay() if sys.stderr.isatty() else PlainDisplay())
    except LeaklabError as error:
        if arguments.json:
            print(json.dumps({"format": FORMAT, "verdict": "error", "reason": str(error)}))
        raise
    if "csv" not in files and any(arm.record.failed and arm.record.ready for arm in trial.arms):
        descriptor, name = tempfile.mkstemp(prefix="leaklab-samples-", suffix=".csv")
        os.close(descriptor)
        files["csv"] = Path(name)
    _explain(trial)
    try:
        _write(trial, files)
    finally:  # a file that cannot be written must not cost the verdict
        samples = {"samples_file": str(files["csv"]) if "csv" in files else None}
        print(json.dumps(trial.as_json() | samples) if arguments.json else trial.sentence)
    return trial.exit_code


def _files(arguments: argparse.Namespace, request: Request) -> dict[str, Path]:
    """Refused now, and not after the run."""
    files: dict[str, Path] = {}
    for kind in ("csv", "html", "markdown"):
        if (name := getattr(arguments, kind)) is None:
            continue
        path = Path(name).expanduser()
        parent = next(folder for folder in path.absolute().parents if folder.exists())
        if (
            path.is_dir()
            or not parent.is_dir()
            or not os.access(path if path.exists() else parent, os.W_OK)
        ):
            raise InputError(f"--{kind} {name}: is not a file that can be written. Choose another.")
        taken = filter(None, [request.reproduction.script, *files.values()])
        if path.suffix.lower() == ".py" or path.resolve() in [other.resolve() for other in taken]:
            raise InputError(
                f"--{kind} {name}: would overwrite a script or another output. Choose another."
            )
        files[kind] = path
    return files


def _write(trial: Trial, files: dict[str, Path]) -> None:
    for kind, path in files.items():
        if kind == "csv":
            # Not the script's name, which a spreadsheet could take for a formula.
            names = ("before", "after") if trial.pair else ("check",)
            arms = dict(zip(names, (arm.samples for arm in trial.arms), strict=True))
            text = samples_csv(arms, with_arm=True)
        else:
            from leaklab.report.trial_pages import trial_comment, trial_page  # slow to import

            text = trial_page(trial) if kind == "html" else trial_comment(trial)
        if path.exists() and not path.is_file():  # such as /dev/stdout
            path.write_text(text, encoding="utf-8")
        else:
            write_atomically(path.resolve(), text)
        print(f"{'Samples' if kind == 'csv' else 'Report'}: {path}", file=sys.stderr)


def _explain(trial: Trial) -> None:
    """What helps with the sentence that follows."""
    for arm in trial.arms:
        record = arm.record
        if not record.failed:
            continue
        if tail := record.log_tail.rstrip().splitlines()[-LOG_LINES:]:
            print(f"The last output of {record.arm}:", file=sys.stderr)
            print(textwrap.indent("\n".join(line[:300] for line in tail), "    "), file=sys.stderr)
        if "ModuleNotFoundError" in record.reason:
            print("Name what it imports with --with, or its Python with --python.", file=sys.stderr)
        elif record.status in _NEXT_STEPS:
            print(_NEXT_STEPS[record.status], file=sys.stderr)
    if trial.verdict == "inconclusive":
        sampling = trial.reproduction.sampling
        hint = "A larger --budget or more --steps may decide it."
        if sampling and sampling.match and not all(arm.record.ready for arm in trial.arms):
            hint = f"No line of its output matched {sampling.match!r}. Check the pattern."
        elif sampling and sampling.match:
            hint = "It needs a longer run, and a program that flushes each line."
        elif sampling and sampling.every:
            hint = "A longer run, or a shorter --every, may decide it."
        print(hint, file=sys.stderr)
