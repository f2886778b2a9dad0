"""Run a check or a verification, and give its result in each form that was asked for."""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from leaklab.cli.live import display
from leaklab.cli.outputs import errors_as_json, output_files, show_log, write_output
from leaklab.cli.trial_options import request_from
from leaklab.measure.samples import samples_csv
from leaklab.report.trial import Trial
from leaklab.trial.request import Request
from leaklab.trial.runs import Display

_NEXT_STEPS = {
    "memory-limit": "If it needs that much, raise --memory.",
    "timeout": "If it needs that long, raise --timeout.",
}


def run_and_show(run: Callable[[Request, Display], Trial], arguments: argparse.Namespace) -> int:
    with errors_as_json(arguments):
        request = request_from(arguments)
        files = output_files(arguments, request)
        trial = run(request, display())
    if "csv" not in files and any(arm.record.failed and arm.record.ready for arm in trial.arms):
        descriptor, name = tempfile.mkstemp(prefix="leaklab-samples-", suffix=".csv")
        os.close(descriptor)
        files["csv"] = Path(name)
    _advise(trial)
    try:
        _write(trial, files)
    finally:  # a file that cannot be written must not cost the verdict
        samples = {"samples_file": str(files["csv"]) if "csv" in files else None}
        text = "\n\n".join(filter(None, [trial.sentence, trial.details]))
        print(json.dumps(trial.as_json() | samples) if arguments.json else text)
    return trial.exit_code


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
        write_output(path, text, "Samples" if kind == "csv" else "Report")


def _advise(trial: Trial) -> None:
    """What helps with the sentence that follows."""
    for arm in trial.arms:
        record = arm.record
        if not record.failed:
            continue
        show_log(record.arm, record.log_tail)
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
