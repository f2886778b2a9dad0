"""A check or a verification for others to read: one HTML file, or a Markdown comment."""

import dataclasses
import re
import shlex
from pathlib import Path

from markupsafe import Markup

from leaklab.counters import COUNTERS
from leaklab.explain.run import scrubbed
from leaklab.measure.host import installed_packages
from leaklab.measure.inside.sources import is_document, source_of
from leaklab.measure.process.program import Reproduction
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
    arms = {arm.name: samples_of(arm.runs) for arm in result.arms}
    series = [
        Series(name, style.colour, style.dashes)
        for name, style in zip(arms, PAIR_SERIES[-len(arms) :], strict=True)
    ]
    curves = chart = None
    if any(arm.record.steps or arm.verdict.levels for arm in result.arms):
        question = "budget" if result.question == "peak" else "growth"
        curves = curves_from(series, arms, question, result.words, {})
        counter = _counter(result) if _counter(result) in curves.highest else "tree_memory_bytes"
        counter = counter if counter in curves.highest else next(iter(curves.highest))
        chart = {"counter": counter} | specs.interactive(
            curves, counter, timeline_of(arms, curves), None, (result.name, _public(result.reason))
        )
    reproduction = result.script.reproduction if result.script else Reproduction(None)
    names = [arm.record.arm for arm in result.arms]
    scripts = (
        dict.fromkeys(result.script.reproduction_of(n).script for n in names)
        if result.script
        else {}
    )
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
            command=_public(shlex.join(reproduction.arguments)),
            sources={path: _source(path) for path in scripts if path and path.is_file()},
            packages=packages,
            changes=package_changes(packages[0], packages[-1]),
            library=Markup(f"<script>{chart_library()}</script>" if chart else ""),
        )
    )


def _source(path: Path) -> str:
    return source_of(str(path)).strip() if is_document(str(path)) else source_text(path)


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
            ", ".join(arm.specs) or ("as installed" if result.script else "not known"),
            _outcome(result, arm),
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
    where = f" on {host.system}, {host.libc}" if host.system else ""
    notes.append(f"{result.name}{where}; leaklab {version}.")
    return "\n".join([*lines, "", f"<sub>{_text(' '.join(notes))}</sub>", ""])


def _counter(result: ScriptResult) -> str:
    families = result.arms[0].verdict.families
    if result.pair and result.arms[0].run.curve(result.pair.counter):
        return result.pair.counter
    seen = (name for name in ("heap_bytes", "rss_bytes") if result.arms[0].run.curve(name))
    return curve_of(families[0].counter) if families else next(seen, "heap_bytes")


def _outcome(result: ScriptResult, arm: ScriptArm) -> str:
    if arm.verdict.levels:
        return arm.verdict.reason
    return f"{arm.verdict.verdict.replace('-', ' ')} in {result.words.span(arm.record.steps)}"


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
