"""Verify a fix against a case, and give the result in each form that was asked for."""

import argparse
import json
from pathlib import Path

from leaklab.commands.output import files as outputs
from leaklab.commands.output.progress import case_display
from leaklab.report.labels import OUTPUTS, name_of
from leaklab.report.markdown import text as markdown
from leaklab.report.markdown.summary import CURVES_NOTE, arms_table
from leaklab.report.pages import standalone_page
from leaklab.runner.counters.host import require_linux
from leaklab.scrub import public
from leaklab.store.samples import Sample, samples_csv
from leaklab.verification.request import read_request
from leaklab.verification.result import Verification, verify_case
from leaklab.workflow.settings import load_settings


def verify_and_show(arguments: argparse.Namespace) -> int:
    """Verify what the arguments describe, show the result, and return the exit code."""
    with outputs.errors_as_json(arguments):
        require_linux()
        flags = {name: getattr(arguments, name) for name in ("targets", "scale", "repeats")}
        settings = load_settings({name: value for name, value in flags.items() if value})
        before, after = arguments.before or (), arguments.after or ()
        repo = Path(arguments.repo).expanduser() if arguments.repo else None
        request = read_request(arguments.script, before, after, repo)
        files = outputs.output_files(arguments, request.files)
        words = ["leaklab", "verify", request.folder.name]
        for flag, typed in {
            "--repo": [repo.name] if repo else [],
            "--before": before,
            "--after": after,
        }.items():
            words += [word for one in typed for word in (flag, public(one))]
        with outputs.protect_used_files(files):
            found = verify_case(request, settings, words, case_display(), force=arguments.force)
    failed = (run.record for result in found.results for run in result.runs if run.record.failed)
    for name, log in {f"{r.arm} on {r.target}": r.log_tail for r in failed}.items():
        outputs.show_log(name, log)
    try:
        for kind, path in files.items():
            outputs.write_output(path, _text(kind, found), "Samples" if kind == "csv" else "Report")
    finally:  # a file that cannot be written must not cost the verdict
        sentences = "\n".join(result.sentence for result in found.results)
        print(json.dumps(found.as_json()) if arguments.json else sentences)
    return found.exit_code


def _text(kind: str, found: Verification) -> str:
    if kind == "html":
        return standalone_page([result.shown for result in found.results])
    if kind == "markdown":
        return _comment(found)
    arms: dict[str, list[Sample]] = {}
    for run in (run for result in found.results for run in result.runs):
        arms.setdefault(f"{run.record.arm} {run.record.target}", []).extend(run.samples)
    return samples_csv(arms, with_arm=True)


def _comment(found: Verification) -> str:
    lines, first = [], found.results[0].judged
    for result in found.results:
        lines += [markdown.plain(result.sentence), ""]
        if result.pair.verdict != "not-run":
            lines += [*arms_table(result.judged, result.judged.findings[:2]), ""]
    cell = first.stored.cell
    scale = f"The {cell.scale} scale. {first.case.scales[cell.scale].description or ''}"
    notes = [scale, OUTPUTS[found.worst.pair.outputs], CURVES_NOTE]
    records = [run.record for result in found.results for run in result.runs]
    title = f"{name_of(found.worst.pair.verdict)} ({cell.case})"
    return markdown.document(title, lines[:-1], notes, records)
