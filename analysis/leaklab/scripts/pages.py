"""Write a check or a verification as one HTML file, for others to read."""

import dataclasses
import shlex
from pathlib import Path

from leaklab.experiment.model import Metric
from leaklab.explain.run import scrubbed
from leaklab.masking import mask, masked_argv
from leaklab.probe.script.sources import is_document, source_of
from leaklab.report.charts import specs
from leaklab.report.charts.curves import PAIR_SERIES, Line, curves_from, timeline_of
from leaklab.report.charts.library import inline_library
from leaklab.report.differences import package_changes
from leaklab.report.pages import templates
from leaklab.runner.counters.host import installed_packages
from leaklab.runner.process.launch import Reproduction
from leaklab.scripts.result import ScriptResult
from leaklab.scrub import public
from leaklab.store.store import source_text
from leaklab.tables.samples import samples_of


def script_page(result: ScriptResult) -> str:
    """Return the HTML of a result."""
    arms = {arm.name: samples_of(arm.runs) for arm in result.arms}
    series = [
        Line(name, style.colour, style.dashes)
        for name, style in zip(arms, PAIR_SERIES[-len(arms) :], strict=True)
    ]
    curves = chart = None
    if any(arm.record.steps or arm.verdict.levels for arm in result.arms):
        curves = curves_from(series, arms, Metric(result.question, result.wording), {})
        counter = result.counter if result.counter in curves.highest else "tree_memory_bytes"
        counter = counter if counter in curves.highest else next(iter(curves.highest))
        chart = {"counter": counter} | specs.interactive(
            curves, counter, timeline_of(arms, curves), None, (result.name, public(result.reason))
        )
    reproduction = result.script.reproduction if result.script else Reproduction(None)
    names = [arm.record.arm for arm in result.arms]
    own = [result.script.reproduction_of(name).script for name in names] if result.script else []
    packages = [installed_packages(arm.python) if arm.python else () for arm in result.arms]
    page = templates().get_template("script.html")
    return page.render(
        result=result,
        curves=curves,
        chart=chart,
        scrubbed=lambda found: dataclasses.replace(found, trace=scrubbed(found.trace, {})),
        command=public(shlex.join(masked_argv(reproduction.arguments))),
        sources={path: source_for_a_page(path) for path in own if path and path.is_file()},
        packages=packages,
        changes=package_changes(packages[0], packages[-1]),
        library=inline_library() if chart else "",
    )


def source_for_a_page(path: Path) -> str:
    """Return the code of a script or a notebook, with its secrets masked."""
    if is_document(str(path)):
        return mask(source_of(str(path)).strip(), is_source=True)
    return source_text(path)
