"""Write summary.md: each comparison's verdict, versions and curves, fit for pasting."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from leaklab.report.differences import package_changes
from leaklab.report.labels import name_of
from leaklab.report.markdown import text as markdown
from leaklab.report.pages import chart_of
from leaklab.report.ranking import RankingView
from leaklab.store.runs import RunRecord
from leaklab.tables.effects import effect_of
from leaklab.tables.findings import Finding, JudgedCell

# GitHub refuses a comment of more characters. The curves are left out of a longer summary.
MOST_CHARACTERS = 65_536
MOST_VERSIONS = 3
CURVES_NOTE = "The curves of a table share one scale and one range of steps."


@dataclass(frozen=True)
class Section:
    """What one comparison, or one ranking, adds to the summary."""

    row: tuple[str, ...]
    """Its case, name, target, verdict and effect. A ranking has none."""
    lines: list[str]


def sections_of(judged: JudgedCell) -> list[Section]:
    """Return a section for each of a cell's comparisons, and for its ranking."""
    cell, sections = judged.stored.cell, []
    where = cell.target if cell.scale == "quick" else f"{cell.target}, {cell.scale}"
    for finding in judged.findings:
        verdict = name_of(finding.pair.verdict)
        effect = effect_of(judged.case, judged.verdicts, finding.name)
        what = finding.comparison.description or finding.name
        head = markdown.plain(f"{cell.case} on {where}: {what}")
        reason = markdown.plain(
            f"{finding.pair.reason} Evidence: {name_of(finding.comparison.evidence)}."
        )
        table = arms_table(judged, [finding]) if finding.has_curves else []
        row = (cell.case, finding.name, where, verdict, effect.replace("->", "→"))
        sections.append(Section(row, [f"**{head}.** {reason}", "", *table] if table else []))
    if view := RankingView.of(judged):
        head = markdown.plain(f"{cell.case} on {where}: {view.headline}")
        sections.append(Section((), [f"**{head}**", "", *markdown.ranking_lines(view)]))
    return sections


def summary_text(sections: Sequence[Section], records: Sequence[RunRecord]) -> str:
    """Return summary.md. Its table comes first, and the rest is folded."""
    rows = [section.row for section in sections if section.row]
    tally = Counter(row[3] for row in rows).most_common()
    title = ", ".join(f"{count} {verdict}" for verdict, count in tally)
    lines = markdown.table(("case", "comparison", "target", "verdict", "effect"), rows)
    details = [line for section in sections if section.lines for line in (*section.lines, "")]
    folded = ["", "<details><summary>Versions and curves</summary>", "", *details, "</details>"]
    text = markdown.document(title, [*lines, *folded * bool(details)], [CURVES_NOTE], records)
    if len(text) <= MOST_CHARACTERS:
        return text
    return markdown.document(title, lines, ["The report has the versions and curves."], records)


def arms_table(judged: JudgedCell, findings: Sequence[Finding]) -> list[str]:
    """Return a table of these comparisons' arms, with their versions, results and curves."""
    pairs = ((one.comparison.before, one.comparison.after) for one in findings)
    arms = [*dict.fromkeys(arm for pair in pairs for arm in pair)]
    curves: dict[str, markdown.Points] = {}
    charts = [chart for one in findings if (chart := chart_of(judged, one))]
    counter = charts[0].counter if charts else ""
    for rows in (chart.curves.rows for chart in charts):
        for arm in arms:
            if own := [(r["x"], r[counter][1]) for r in rows if r["arm"] == arm and counter in r]:
                curves[arm] = own
    drawn, last = markdown.sparklines([curves.get(arm, ()) for arm in arms], counter)
    title = "curve"
    if charts:
        span = "by phase" if charts[0].curves.x_names else judged.case.step_wording.span(last)
        title = f"{charts[0].curves.counters[counter].label}, {span}"
    rows_shown = [
        (arm, _versions(judged, arm, arms), judged.verdicts.arms[arm].reason, curve)
        for arm, curve in zip(arms, drawn, strict=True)
    ]
    return markdown.table(("arm", "version", "result", title), rows_shown)


def _versions(judged: JudgedCell, arm: str, arms: Sequence[str]) -> str:
    """The arm's description, and those of its environment's own packages that tell it apart."""
    case = judged.case
    own = judged.stored.records_of(arm)[0].packages
    others = (judged.stored.records_of(other)[0].packages for other in arms)
    changed = {name for other in others if other for name, _, _ in package_changes(own, other)}
    environment = case.environments[case.environment_of(arm)]
    asked = [*environment.pip, *environment.go, *environment.conda, *environment.wheels, "python"]

    def place(name: str) -> int | None:
        starts = (spec.lower().replace("_", "-").startswith(name.lower()) for spec in asked)
        return next((at for at, is_it in enumerate(starts) if is_it), None)

    named = [package for package in own if place(package.name) is not None]
    named.sort(key=lambda package: (package.name not in changed, place(package.name)))
    shown = [p for p in named if p.name in changed][:MOST_VERSIONS] or named[:1]
    versions = ", ".join(f"{package.name} {package.version}" for package in shown)
    description = case.arms[arm].description
    return (
        f"{description.rstrip('.')} ({versions})"
        if description and versions
        else description or versions
    )
