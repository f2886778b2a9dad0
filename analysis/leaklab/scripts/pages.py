"""A check or a verification for others to read: one HTML file, or a Markdown comment."""

import dataclasses
import re
import shlex

from markupsafe import Markup

from leaklab.counters import COUNTERS
from leaklab.explain.run import scrubbed
from leaklab.measure.host import installed_packages
from leaklab.report.charts import specs
from leaklab.report.charts.curves import PAIR_SERIES, Series, curves_from, timeline_of
from leaklab.report.charts.library import chart_library
from leaklab.report.differences import package_changes
from leaklab.report.pages import templates
from leaklab.report.words import OUTPUTS
from leaklab.results.store import source_text
from leaklab.scripts.result import ScriptArm, ScriptResult
from leaklab.scrub import scrub
from leaklab.tables.samples import samples_of
from leaklab.units import sparkline
from leaklab.verdict.model import curve_of

SPARK_WIDTH = 24


def script_page(result: ScriptResult) -> str:
    arms = {arm.name: samples_of([arm.run]) for arm in result.arms}
    series = [
        Series(name, style.colour, style.dashes)
        for name, style in zip(arms, PAIR_SERIES[-len(arms) :], strict=True)
    ]
    curves = chart = None
    if any(arm.record.steps for arm in result.arms):
        curves = curves_from(series, arms, "growth", result.words, {})
        counter = _counter(result) if _counter(result) in curves.highest else "tree_memory_bytes"
        chart = {"counter": counter} | specs.interactive(
            curves, counter, timeline_of(arms, curves), None
        )
    script = result.script.reproduction.script
    packages = [installed_packages(arm.python) if arm.python else () for arm in result.arms]
    return (
        templates()
        .get_template("script.html")
        .render(
            result=result,
            curves=curves,
            chart=chart,
            public=_public,
            scrubbed=lambda found: dataclasses.replace(found, trace=scrubbed(found.trace, {})),
            command=_public(shlex.join(result.script.reproduction.arguments)),
            source=source_text(script) if script and script.is_file() else "",
            packages=packages,
            changes=package_changes(packages[0], packages[-1]),
            library=Markup(f"<script>{chart_library()}</script>" if chart else ""),
        )
    )


def script_comment(result: ScriptResult) -> str:
    lines = [
        f"### leaklab: {result.verdict.replace('-', ' ')}",
        "",
        _text(result.reason),
        "",
        "| run | packages | result | 95% interval | curve |",
        "|---|---|---|---|---|",
    ]
    for arm in result.arms:
        cells = (
            arm.name,
            ", ".join(arm.specs) or "as installed",
            f"{arm.verdict.verdict.replace('-', ' ')} in {result.words.span(arm.record.steps)}",
            _interval(result, arm),
            _curve(result, arm),
        )
        lines.append(f"| {' | '.join(map(_text, cells))} |")
    if details := result.details:
        fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", details)))
        lines += ["", f"{fence}text", _public(details), fence]
    host = result.arms[0].record.host
    notes = [OUTPUTS[result.pair.outputs]] if result.pair else []
    if any(arm.record.steps for arm in result.arms):
        notes.append(
            f"Curves: {COUNTERS[_counter(result)].label}, on one scale, each over its own run."
        )
    version = result.arms[0].record.leaklab
    notes.append(f"{result.script.name} on {host.system}, {host.libc}; leaklab {version}.")
    return "\n".join([*lines, "", f"<sub>{_text(' '.join(notes))}</sub>", ""])


def _counter(result: ScriptResult) -> str:
    families = result.arms[0].verdict.families
    if result.pair:
        return result.pair.counter
    return curve_of(families[0].counter) if families else "heap_bytes"


def _interval(result: ScriptResult, arm: ScriptArm) -> str:
    if not arm.verdict.families:
        return ""
    rate = arm.verdict.families[0].rate
    return result.words.range(rate.low, rate.high, rate.unit)


def _curve(result: ScriptResult, arm: ScriptArm) -> str:
    counter = _counter(result)
    levels = ([level for _, level in one.run.curve(counter)] for one in result.arms)
    height = max((max(run) - min(run) for run in levels if run), default=0)
    least = 2**14 * counter.endswith("bytes")
    return sparkline(arm.run.curve(counter), SPARK_WIDTH, max(height, least))


def _public(text: str) -> str:
    return scrub(text, {})


def _text(text: str) -> str:
    """Nothing in it is markup, and no @name calls on a person."""
    escaped = re.sub(r"([\\`*_\[\]<>|~$&!#])", r"\\\1", " ".join(_public(text).split()))
    return escaped.replace("@", "@\N{WORD JOINER}")
