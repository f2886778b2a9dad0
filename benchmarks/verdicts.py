"""Every tool on every program: misses, false alarms, undecided and time."""

import argparse
import json
import random
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from calls import Answer, ask, import_path, python
from peers import PEERS
from programs import GROUPS, PROGRAMS, Draw, names_in


@dataclass(frozen=True)
class Result:
    tool: str
    name: str
    seed: int
    answer: Answer

    @property
    def outcome(self) -> str:
        verdict, leaks = self.answer["verdict"], PROGRAMS[self.name].leaks
        if verdict not in ("leak", "no-leak"):
            return "undecided"
        return "right" if (verdict == "leak") == leaks else "miss" if leaks else "false alarm"

    @property
    def truth(self) -> float | None:
        rate = PROGRAMS[self.name].rate
        return rate(Draw(self.name, self.seed)) if rate else None


def _median_time(results: Sequence[Result], leaks: Sequence[bool]) -> str:
    times = [r.answer["took_s"] for r in results if PROGRAMS[r.name].leaks in leaks]
    return f"{median(times):.1f} s" if times else ""


def print_tables(results: Sequence[Result]) -> None:
    print("| tool | leaks found | misses | false alarms | undecided ", end="")
    print("| median time | on leaks | on clean programs |\n" + "|---" * 8 + "|")
    for tool in dict.fromkeys(result.tool for result in results):
        own = [result for result in results if result.tool == tool]
        leaks = [result.outcome for result in own if PROGRAMS[result.name].leaks]
        outcomes = [result.outcome for result in own]
        times = (_median_time(own, kinds) for kinds in ([True, False], [True], [False]))
        print(
            f"| {tool} | {leaks.count('right')} of {len(leaks)} | {outcomes.count('miss')} "
            f"| {outcomes.count('false alarm')} of {len(own) - len(leaks)} "
            f"| {outcomes.count('undecided')} | {' | '.join(times)} |"
        )
    ours = [result for result in results if result.tool == "leaklab"]
    alone = [r for r in ours if PROGRAMS[r.name].group in ("curves", "inside")]
    rates = [(r, r.answer["rate"], r.truth) for r in alone if r.truth and r.outcome == "right"]
    far = [(r.name, r.seed) for r, rate, truth in rates if abs(rate["per_step"] / truth - 1) > 0.1]
    outside = [
        (r.name, r.seed) for r, rate, truth in rates if not rate["low"] <= truth <= rate["high"]
    ]
    missed = [r for r in ours if r.outcome == "miss"]
    untrue = [(r.name, r.seed) for r in missed if (r.truth or 0) > r.answer["detectable_per_step"]]
    print(f"\nOf {len(missed)} misses, {len(untrue)} lie above the stated resolution: {untrue}")
    if rates:
        print(f"Of {len(rates)} steady leaks found, the rate is over 10% off in {len(far)}: {far}")
        print(f"The 95% interval misses the truth in {len(outside)}: {outside}\n")
    for result in (result for result in ours if result.outcome != "right"):
        same = (r for r in results if (r.name, r.seed) == (result.name, result.seed))
        winners = ", ".join(r.tool for r in same if r.outcome == "right") or "no peer"
        print(f"{result.outcome}, seed {result.seed}: {result.answer['reason']} Right: {winners}.")


def main() -> None:
    tools = ["leaklab", *PEERS]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "--seeds", type=int, nargs="+", default=[random.randrange(10**6)], help="default: a new one"
    )
    add("--tools", nargs="+", choices=tools, default=tools)
    add("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    add("--programs", nargs="+", choices=PROGRAMS, metavar="NAME", help="in place of whole groups")
    add("--count", type=int, default=1, help="use so many seeds in a row, from each seed on")
    add("--step-ms", type=float, help="the least time that a step takes")
    add("--jobs", type=int, default=1, help="programs at once")
    add("--apart", type=float, default=0, metavar="SECONDS", help="the time between two starts")
    add("--samples", type=Path, metavar="FOLDER", help="keep each answer, and leaklab's samples")
    arguments = parser.parse_args()
    python()
    import_path()
    names = arguments.programs or [name for group in arguments.groups for name in names_in(group)]

    turn = threading.Lock()

    def run(job: tuple[str, str, int]) -> Result:
        with turn:  # programs that mostly wait can share a core, but not while they start
            time.sleep(arguments.apart)
        stem = arguments.samples and arguments.samples / "-".join(map(str, job))
        flags = ["--csv", f"{stem}.csv"] if stem else []
        result = Result(
            *job, ask(*job, *flags, step_s=arguments.step_ms and arguments.step_ms / 1000)
        )
        if stem:
            stem.parent.mkdir(parents=True, exist_ok=True)
            stem.with_suffix(".json").write_text(json.dumps(result.answer))
        print(*job, result.outcome, f"{result.answer['took_s']:.1f} s", file=sys.stderr, flush=True)
        return result

    seeds = [first + offset for first in arguments.seeds for offset in range(arguments.count)]
    jobs = [(t, n, s) for s in seeds for n in names for t in arguments.tools]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(run, jobs))
    for group, title in GROUPS.items():
        if own := [result for result in results if PROGRAMS[result.name].group == group]:
            count = len({(result.name, result.seed) for result in own})
            print(f"\n{count} programs {title}; {arguments.count} seeds from {arguments.seeds}\n")
            print_tables(own)


if __name__ == "__main__":
    main()
