"""A check or a verification for others to read: one HTML file, or a Markdown comment."""

import dataclasses
import re
import shlex

from markupsafe import Markup

from leaklab.counters import COUNTERS
from leaklab.measure.packages import packages_of
from leaklab.measure.scrub import scrub
from leaklab.report import charts
from leaklab.report.chart_library import chart_library
from leaklab.report.curves import PAIR_SERIES, Series, curves_from, timeline_of
from leaklab.report.differences import package_changes
from leaklab.report.pages import templates
from leaklab.report.store import source_text
from leaklab.report.trial import Trial, TrialArm
from leaklab.report.words import OUTPUTS
from leaklab.trace.run import scrubbed
from leaklab.units import sparkline
from leaklab.verdict.tables import at_steps

SPARK_WIDTH = 24


def trial_page(trial: Trial) -> str:
    arms = {arm.runs.name: arm.runs for arm in trial.arms}
    series = [
        Series(name, look.colour, look.dashes)
        for name, look in zip(arms, PAIR_SERIES[-len(arms) :], strict=True)
    ]
    curves = drawing = None
    if any(arm.record.steps for arm in trial.arms):
        curves = curves_from(series, arms, "growth", trial.words, {})
        counter = _counter(trial) if _counter(trial) in curves.highest else "tree_memory_bytes"
        drawing = {"counter": counter} | charts.interactive(
            curves, counter, timeline_of(arms, curves), None
        )
    script = trial.reproduction.script
    packages = [packages_of(arm.python) if arm.python else () for arm in trial.arms]
    return (
        templates()
        .get_template("trial.html")
        .render(
            trial=trial,
            curves=curves,
            drawing=drawing,
            public=_public,
            scrubbed=lambda found: dataclasses.replace(found, trace=scrubbed(found.trace, {})),
            command=_public(shlex.join(trial.reproduction.arguments)),
            source=source_text(script) if script and script.is_file() else "",
            packages=packages,
            changes=package_changes(packages[0], packages[-1]),
            library=Markup(f"<script>{chart_library()}</script>" if drawing else ""),
        )
    )


def trial_comment(trial: Trial) -> str:
    lines = [
        f"### leaklab: {trial.verdict.replace('-', ' ')}",
        "",
        _text(trial.reason),
        "",
        "| run | packages | result | 95% interval | curve |",
        "|---|---|---|---|---|",
    ]
    for arm in trial.arms:
        cells = (
            arm.runs.name,
            ", ".join(arm.specs) or "as installed",
            f"{arm.verdict.verdict.replace('-', ' ')} in {trial.words.span(arm.record.steps)}",
            _interval(trial, arm),
            _curve(trial, arm),
        )
        lines.append(f"| {' | '.join(map(_text, cells))} |")
    if details := trial.details:
        fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", details)))
        lines += ["", f"{fence}text", _public(details), fence]
    host = trial.arms[0].record.host
    notes = [OUTPUTS[trial.pair.outputs]] if trial.pair else []
    if any(arm.record.steps for arm in trial.arms):
        notes.append(
            f"Curves: {COUNTERS[_counter(trial)].label}, on one scale, each over its own run."
        )
    version = trial.arms[0].record.leaklab
    notes.append(f"{trial.name} on {host.system}, {host.libc}; leaklab {version}.")
    return "\n".join([*lines, "", f"<sub>{_text(' '.join(notes))}</sub>", ""])


def _counter(trial: Trial) -> str:
    families = trial.arms[0].verdict.families
    return trial.pair.counter if trial.pair else families[0].counter if families else "heap_bytes"


def _interval(trial: Trial, arm: TrialArm) -> str:
    if not arm.verdict.families:
        return ""
    rate = arm.verdict.families[0].rate
    return trial.words.range(rate.low, rate.high, rate.unit)


def _curve(trial: Trial, arm: TrialArm) -> str:
    counter = _counter(trial)
    runs = [at_steps(one.runs.samples).dropna(subset=counter) for one in (arm, *trial.arms)]
    height = max((run[counter].max() - run[counter].min() for run in runs if len(run)), default=0)
    points = list(zip(runs[0]["step"], runs[0][counter], strict=True))
    return sparkline(points, SPARK_WIDTH, max(height, 2**14 * counter.endswith("bytes")))


def _public(text: str) -> str:
    return scrub(text, {})


def _text(text: str) -> str:
    """Nothing in it is markup, and no @name calls on a person."""
    escaped = re.sub(r"([\\`*_\[\]<>|~$&!#])", r"\\\1", " ".join(_public(text).split()))
    return escaped.replace("@", "@\N{WORD JOINER}")
