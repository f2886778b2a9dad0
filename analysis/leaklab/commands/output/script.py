"""Run a check or a verification, and give its result in each form that was asked for."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from leaklab.commands.options import script_from
from leaklab.commands.output.files import (
    errors_as_json,
    output_files,
    paths_named,
    protect_used_files,
    show_log,
    write_output,
)
from leaklab.commands.output.progress import display
from leaklab.scripts.advice import advice_after_failure, advice_if_inconclusive
from leaklab.scripts.comments import script_comment
from leaklab.scripts.result import ScriptResult
from leaklab.scripts.runs import run_script
from leaklab.store.samples import samples_csv
from leaklab.units import amount, sparkline

CURVE_WIDTH, MOST_RUNS = 48, 12


def run_and_show(arguments: argparse.Namespace, *, explain: bool = False) -> int:
    """Run the script that the arguments describe, show its result, and return the exit code."""
    with errors_as_json(arguments):
        script = script_from(arguments)
        files = output_files(arguments, [*script.files, *paths_named(script.texts)])
        with protect_used_files(files):
            result = run_script(script, display(), explain=explain)
    return show(arguments, result, files)


def show(
    arguments: argparse.Namespace,
    result: ScriptResult,
    files: dict[str, Path],
    *,
    with_curves: bool = False,
) -> int:
    """Print a result, write the files that were asked for, and return the exit code."""
    if "csv" not in files and any(arm.record.failed and arm.record.ready for arm in result.arms):
        descriptor, name = tempfile.mkstemp(prefix="leaklab-samples-", suffix=".csv")
        os.close(descriptor)
        files["csv"] = Path(name)
    _advise(result)
    try:
        _write(result, files)
    finally:  # a file that cannot be written must not cost the verdict
        samples = {"samples_file": str(files["csv"]) if "csv" in files else None}
        text = "\n\n".join(
            filter(None, [result.sentence, result.details, _curves(result) if with_curves else ""])
        )
        print(json.dumps(result.as_json() | samples) if arguments.json else text)
    return result.exit_code


def _curves(result: ScriptResult) -> str:
    """All on one scale, with a gap at each restart."""
    curves = [[run.curve("rss_bytes") for run in arm.runs[:MOST_RUNS]] for arm in result.arms]
    sizes = [[size for run in runs for _, size in run] for runs in curves]
    height = max(max(values) - min(values) for values in sizes)
    lines = []
    for arm, runs, values in zip(result.arms, curves, sizes, strict=True):
        least = max(height, max(values) / 100)
        line = " ".join(sparkline(run, CURVE_WIDTH // len(runs), least) for run in runs)
        lines.append(f"{line}  {arm.name}: {amount(min(values))} to {amount(max(values))}")
    return "\n".join(lines) if sys.stdout.encoding.lower().startswith("utf") else ""


def _write(result: ScriptResult, files: dict[str, Path]) -> None:
    for kind, path in files.items():
        if kind == "csv":
            text = samples_csv(
                {a.record.arm: [s for run in a.runs for s in run.samples] for a in result.arms},
                with_arm=True,
            )
        elif kind == "markdown":
            text = script_comment(result)
        else:
            from leaklab.scripts.pages import script_page  # slow to import

            text = script_page(result)
        write_output(path, text, "Samples" if kind == "csv" else "Report")


def _advise(result: ScriptResult) -> None:
    """What helps with the sentence that follows."""
    advice = []
    for arm in (arm for arm in result.arms if arm.record.failed):
        show_log(arm.name, arm.record.log_tail)
        advice.append(advice_after_failure(arm.record))
    if result.verdict == "inconclusive" and result.script and result.question == "growth":
        undecided = [arm for arm in result.arms if arm.verdict.verdict == "inconclusive"]
        stopped = [arm for arm in result.arms if arm.record.near_limit]
        if result.pair and result.pair.outputs == "unsure":
            advice.append("Have the step return the same in each run, or nothing.")
        else:
            arms = undecided or stopped or result.arms[-1:]
            advice += [advice_if_inconclusive(result.script, arm.run, arm.verdict) for arm in arms]
    for line in filter(None, dict.fromkeys(advice)):
        print(line, file=sys.stderr)
