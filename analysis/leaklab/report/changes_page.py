"""Write changes.html and changes.json."""

import json
from collections.abc import Sequence

from leaklab.files import write_atomically
from leaklab.report.changes import STATUS_LABELS, Change
from leaklab.report.pages import templates
from leaklab.store.layout import Layout, is_our_page, require_absent
from leaklab.store.runs import FORMAT
from leaklab.tables.summary import comparison_entry


def write_changes(layout: Layout, changes: Sequence[Change], names: Sequence[str]) -> None:
    """Write both files for the reports of these names."""
    page, data = layout.changes, layout.changes.with_suffix(".json")
    if not is_our_page(page):
        require_absent(page, data)
    comparisons = ([c.first for c in changes if c.first], [c.second for c in changes if c.second])
    records = [
        [reported.record(role) for reported in listed for role in reported.arms]
        for listed in comparisons
    ]
    template = templates().get_template("changes.html")
    reports = list(zip("AB", names, records, strict=True))
    write_atomically(page, template.render(changes=changes, reports=reports, status=STATUS_LABELS))
    entries = {"format": FORMAT, "changes": [_entry(change) for change in changes]}
    write_atomically(data, json.dumps(entries, indent=1, allow_nan=False) + "\n")


def _entry(change: Change) -> dict[str, object]:
    cell = change.latest.judged.stored.cell
    return {
        **cell.model_dump(include={"case", "scale", "target"}),
        "name": change.latest.finding.name,
        "change": change.status,
        "moves": change.moves,
        "causes": change.causes,
        "first": change.first and comparison_entry(change.first.judged, change.first.finding),
        "second": change.second and comparison_entry(change.second.judged, change.second.finding),
    }
