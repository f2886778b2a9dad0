"""Score the judge on the labelled curves in tests/curves, or store new ones there."""

import argparse
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

import leaklab
from leaklab.counters import COUNTERS
from leaklab.store.samples import Sample
from leaklab.verdict.growth.question import judge_so_far
from programs import PROGRAMS

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "tests/curves"
# What a comparison's expected verdict says of before and of after.
_TRUTHS = {
    "fixed": ("leak", "no-leak"),
    "reduced": ("leak", "leak"),
    "not-fixed": ("leak", "leak"),
    "not-reproduced": ("no-leak", "no-leak"),
}
_NOT_JUDGED = ("rss_bytes", "pss_bytes", "peak_rss_bytes", "tree_memory_bytes", "python_blocks")


@dataclass(frozen=True)
class Curve:
    name: str
    truth: str
    samples: Sequence[Sample]

    def outcome(self) -> str:
        verdict = judge_so_far(self.samples).verdict
        if verdict == "inconclusive":
            return "undecided"
        return "right" if verdict == self.truth else "false alarm" if verdict == "leak" else "miss"


def load(source: str) -> list[Curve]:
    table = pd.read_csv(FOLDER / f"{source}.csv.xz")
    curves = []
    for (name, truth), rows in table.groupby(["curve", "truth"], sort=False):
        records = rows.drop(columns=["curve", "truth"]).to_dict("records")
        read = [{str(k): int(v) for k, v in row.items() if pd.notna(v)} for row in records]
        samples = [Sample(0, "step", counters.pop("step"), counters) for counters in read]
        curves.append(Curve(str(name), str(truth), samples))
    return curves


def _of_the_archive() -> Iterator[tuple[str, str, pd.DataFrame]]:
    tables = leaklab.load(ROOT / "reports/published/results")
    truths: dict[tuple[object, ...], str] = {
        (entry["case"], entry["scale"], entry["target"], entry[f"{side}_arm"]): truth
        for entry in tables.verdicts.to_dict("records")
        if entry["question"] == "growth" and entry["expected"] in _TRUTHS
        if entry["counter"] != "garbage_bytes"  # which is collected, so that no arm leaks
        for side, truth in zip(("before", "after"), _TRUTHS[entry["expected"]], strict=True)
    }
    for key, rows in tables.samples.groupby(["case", "scale", "target", "arm", "repeat"]):
        if key[:4] in truths:
            yield "/".join(map(str, key)), truths[key[:4]], rows


def _of_the_benchmark(
    folders: Sequence[Path], group: str
) -> Iterator[tuple[str, str, pd.DataFrame]]:
    for path in sorted(path for folder in folders for path in folder.glob("leaklab-*.csv")):
        _, name, seed = path.stem.split("-")
        if name in PROGRAMS and PROGRAMS[name].group == group:
            rows = pd.read_csv(path)
            # A drift in a reference count is found by the census, and has no curve.
            if json.loads(path.with_suffix(".json").read_text())["resource"] != "references":
                yield f"{name}/{seed}", "leak" if PROGRAMS[name].leaks else "no-leak", rows


def store(folders: Sequence[Path]) -> None:
    sources = {group: _of_the_benchmark(folders, group) for group in ("curves", "published")}
    for source, curves in {"archive": _of_the_archive(), **sources}.items():
        tables = []
        for name, truth, rows in curves:
            judged = [n for n in ("step", *COUNTERS) if n in rows and n not in _NOT_JUDGED]
            levels = rows.loc[rows["kind"].isin(["ready", "step"]), judged].astype("Int64")
            tables.append(levels.assign(curve=name, truth=truth))
        if tables:
            table = pd.concat(tables).set_index(["curve", "truth"]).dropna(axis=1, how="all")
            table.to_csv(FOLDER / f"{source}.csv.xz")


def _print_scores(sources: Mapping[str, Sequence[Curve]], *, names: bool) -> None:
    for source, curves in sources.items():
        outcomes = [curve.outcome() for curve in curves]
        counts = Counter(outcomes)
        cells = [counts[word] for word in ("right", "miss", "false alarm", "undecided")]
        print("|", " | ".join(map(str, [source, *cells])), "|")
        for curve, outcome in zip(curves, outcomes, strict=True):
            if names and outcome != "right":
                print(f"    {outcome}: {curve.name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--store", type=Path, nargs="+", metavar="FOLDER", help="from verdicts.py --samples")
    add("--names", action="store_true", help="name each curve that is not judged right")
    arguments = parser.parse_args()
    if arguments.store:
        store(arguments.store)
    sources = {source: load(source) for source in ("archive", "published", "curves")}
    print("| curves | right | misses | false alarms | undecided |\n" + "|---" * 5 + "|")
    _print_scores(sources, names=arguments.names)


if __name__ == "__main__":
    main()
