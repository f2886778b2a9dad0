"""Write a check or a verification as Markdown, for a pull request."""

import re
from collections.abc import Iterable, Sequence

from leaklab.counters import COUNTERS
from leaklab.report.labels import OUTPUTS
from leaklab.scripts.result import ScriptArm, ScriptResult
from leaklab.scrub import public
from leaklab.units import sparkline

SPARK_WIDTH = 24


def script_comment(result: ScriptResult) -> str:
    """Return the Markdown of a result."""
    lines = [f"### leaklab: {result.verdict.replace('-', ' ')}", "", plain(result.reason), ""]
    rows = [
        (
            arm.name,
            ", ".join(arm.names) or ("as installed" if result.script else "not known"),
            _outcome(result, arm),
            _interval(result, arm),
            _curve(result, arm),
        )
        for arm in result.arms
    ]
    lines += table(("run", "packages", "result", "95% interval", "curve"), rows)
    if details := result.details:
        fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", details)))
        lines += ["", f"{fence}text", public(details), fence]
    host = result.arms[0].record.host
    notes = [OUTPUTS[result.pair.outputs]] if result.pair else []
    if any(arm.record.steps for arm in result.arms):
        notes.append(
            f"Curves: {COUNTERS[result.counter].label}, on one scale, each over its own run."
        )
    version = result.arms[0].record.leaklab
    where = f" on {host.system}, {host.libc}" if host.system else ""
    notes.append(f"{result.name}{where}; leaklab {version}.")
    return "\n".join([*lines, "", f"<sub>{plain(' '.join(notes))}</sub>", ""])


def _outcome(result: ScriptResult, arm: ScriptArm) -> str:
    if arm.verdict.levels:
        return arm.verdict.reason
    return f"{arm.verdict.verdict.replace('-', ' ')} in {result.wording.span(arm.record.steps)}"


def _interval(result: ScriptResult, arm: ScriptArm) -> str:
    if not arm.verdict.families:
        return ""
    rate = arm.verdict.families[0].rate
    return result.wording.range(rate.low, rate.high, rate.unit)


def _curve(result: ScriptResult, arm: ScriptArm) -> str:
    counter = result.counter
    values = ([level for _, level in one.run.curve(counter)] for one in result.arms)
    height = max((max(run) - min(run) for run in values if run), default=0)
    least = 2**14 * counter.endswith("bytes")
    return sparkline(arm.run.curve(counter), SPARK_WIDTH, max(height, least))


def plain(text: str) -> str:
    """Escape a text, so that nothing in it is markup and no @name calls on a person."""
    escaped = re.sub(r"([\\`*_\[\]<>|~$&!#])", r"\\\1", " ".join(public(text).split()))
    return escaped.replace("@", "@\N{WORD JOINER}")


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """Return the lines of a Markdown table."""
    head, *body = (f"| {' | '.join(map(plain, entries))} |" for entries in (headers, *rows))
    return [head, "|---" * len(headers) + "|", *body]
