"""Export a report for CI: as JUnit XML, and for github-action-benchmark and Bencher."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from xml.etree import ElementTree

from leaklab.files import write_atomically
from leaklab.store.layout import Layout
from leaklab.tables.findings import JudgedCell
from leaklab.tables.outcomes import outcome_of
from leaklab.tables.summary import Entry, estimate_entry
from leaklab.verdict.growth.pairs import family_of
from leaklab.verdict.growth.wording import has_garbage
from leaklab.verdict.model import ArmVerdict, Estimate

_JUNIT = {"changed": "failure", "skipped": "skipped", "as expected": None}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@dataclass(frozen=True)
class Benchmark:
    """Smaller is better."""

    name: str
    measure: str
    estimate: Estimate
    reason: str


def benchmarks_of(judged: JudgedCell) -> Iterator[Benchmark]:
    """Yield the figures of the arms whose rate is known. A tracker would trust any other too."""
    arms = judged.verdicts.arms
    leaking = {family_of(t) for one in arms.values() for t in one.families if t.grows}
    garbage = any(map(has_garbage, arms.values()))
    # What was only compiled must not continue the series of what ran on a GPU.
    key = [*judged.stored.key[:2], judged.stored.key[2] + "-compiled" * judged.stored.compiled_only]
    for arm, verdict in arms.items():
        if verdict.verdict in ("leak", "no-leak") or verdict.grows:
            for measure, estimate in _figures(verdict, {"memory", *leaking}, garbage=garbage):
                yield Benchmark("/".join([*key, arm]), measure, estimate, verdict.reason)


def _figures(
    verdict: ArmVerdict, families: set[str], *, garbage: bool
) -> Iterator[tuple[str, Estimate]]:
    if peaks := verdict.peak_bytes:
        yield "peak-bytes", Estimate(median(peaks), min(peaks), max(peaks))
    if verdict.held:
        yield "held-bytes", verdict.held
    for trend in verdict.families:
        if family_of(trend) in families and (trend.grows or trend.verdict == "no-leak"):
            what = "bytes" if trend.is_host_memory else trend.counter.replace("_", "-")
            # The rate of an arm with no leak is noise, which would set off alerts.
            clean = Estimate(0, 0, trend.detectable)
            yield f"{what}-per-step", trend.rate if trend.grows else clean
    if garbage and verdict.observed.garbage_bytes is not None:
        size = verdict.observed.garbage_bytes if has_garbage(verdict) else 0
        yield "garbage-bytes-per-step", Estimate(size, size, size)


def write_exports(layout: Layout, summary: Entry, benchmarks: Sequence[Benchmark]) -> None:
    """Write all three exports."""
    benchmark, bencher = [], dict[str, Entry]()
    for one in benchmarks:
        value, low, high, _ = estimate_entry(one.estimate, "value").values()
        named = {"name": f"{one.name} {one.measure}", "unit": one.measure.replace("-", " ")}
        benchmark.append(named | {"value": value, "range": f"{low} to {high}", "extra": one.reason})
        bounds = {"value": value, "lower_value": low, "upper_value": high}
        bencher.setdefault(one.name, {})[one.measure] = bounds
    for path, data in ((layout.benchmark, benchmark), (layout.bencher, bencher)):
        write_atomically(path, json.dumps(data, indent=1, allow_nan=False) + "\n")
    write_atomically(layout.junit, _junit(summary))


def _junit(summary: Entry) -> str:
    """A test for each comparison, with the audit's outcome."""
    root = ElementTree.Element("testsuites")
    suite, counts = ElementTree.SubElement(root, "testsuite"), Counter[str | None]()
    for entry in summary["comparisons"]:
        outcome, why = outcome_of(entry, summary["failures"])
        name = f"{entry['name']} ({entry['target']}, {entry['scale']})"
        test = ElementTree.SubElement(suite, "testcase", classname=entry["case"], name=name)
        if tag := _JUNIT.get(outcome, "error"):
            ElementTree.SubElement(test, tag, message=why)
        counts[tag] += 1
        ElementTree.SubElement(test, "system-out").text = f"{entry['verdict']}: {entry['reason']}"
    totals = {"tests": counts.total(), "failures": counts["failure"], "errors": counts["error"]}
    totals["skipped"] = counts["skipped"]
    suite.attrib = {"name": "leaklab"} | {name: str(count) for name, count in totals.items()}
    ElementTree.indent(root)
    text = ElementTree.tostring(root, "utf-8", xml_declaration=True).decode()
    return _NOT_XML.sub("", text) + "\n"
