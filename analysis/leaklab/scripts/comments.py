"""Write a check or a verification as Markdown, for a pull request."""

import re

from leaklab.counters import COUNTERS
from leaklab.report.labels import OUTPUTS
from leaklab.report.markdown.text import document, plain, sparklines, table
from leaklab.scripts.result import ScriptArm, ScriptResult
from leaklab.scrub import public


def script_comment(result: ScriptResult) -> str:
    """Return the Markdown of a result."""
    counter = result.counter
    curves, last = sparklines([arm.run.curve(counter) for arm in result.arms], counter)
    rows = [
        (
            arm.name,
            ", ".join(arm.names) or ("as installed" if result.script else "not known"),
            _outcome(result, arm),
            _interval(result, arm),
            curve,
        )
        for arm, curve in zip(result.arms, curves, strict=True)
    ]
    headers = ("run", "packages", "result", "95% interval", "curve")
    lines = [plain(result.reason), "", *table(headers, rows)]
    if details := result.details:
        fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", details)))
        lines += ["", f"{fence}text", public(details), fence]
    notes = [f"{result.name}.", *([OUTPUTS[result.pair.outputs]] if result.pair else [])]
    if last:
        span = result.wording.span(last)
        notes.append(f"Curves: {COUNTERS[counter].label}, on one scale, over the first {span}.")
    return document(result.verdict.replace("-", " "), lines, notes, [result.arms[0].record])


def _outcome(result: ScriptResult, arm: ScriptArm) -> str:
    if arm.verdict.levels:
        return arm.verdict.reason
    return f"{arm.verdict.verdict.replace('-', ' ')} in {result.wording.span(arm.record.steps)}"


def _interval(result: ScriptResult, arm: ScriptArm) -> str:
    if not arm.verdict.families:
        return ""
    rate = arm.verdict.families[0].rate
    return result.wording.range(rate.low, rate.high, rate.unit)
