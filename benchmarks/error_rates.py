"""Measure the error rates of the rules for curves, on simulated ones. No program runs."""

import argparse
from collections.abc import Callable, Iterator

import numpy as np

from leaklab.verdict.growth.series import Floats, Series
from leaklab.verdict.growth.trend import judge_counter
from leaklab.verdict.model import LEAST_SAMPLES, Trend
from leaklab.verdict.stopping import LEAST_STEPS, LOOK_SHARES

STEPS, SIZE_BYTES = 2000, 10**5
STEP = np.arange(STEPS + 1)
Random = np.random.Generator


def _correlated(random: Random) -> Floats:
    """The last 2 to 100 entries, of random sizes."""
    sizes = np.convolve(random.random(STEPS + 1), np.ones(random.integers(2, 100)))
    return np.asarray(sizes[: STEPS + 1], float)


def _random_keys(random: Random) -> Floats:
    firsts = np.unique(random.integers(0, random.integers(20, 200), STEPS), return_index=True)[1]
    return np.asarray(np.bincount(firsts + 1, minlength=STEPS + 1).cumsum() / 10, float)


# Each is in units of SIZE_BYTES.
BOUNDED: dict[str, Callable[[Random], Floats]] = {
    "independent noise": lambda r: r.random(STEPS + 1),
    "correlated noise": _correlated,
    "spikes": lambda r: (r.random(STEPS + 1) < 0.05) * 10.0,
    "a sawtooth of up to 400 steps": lambda r: STEP % r.integers(2, 400) / 10,
    "one rise": lambda r: (r.integers(STEPS) < STEP) * 100.0,
    "one fall": lambda r: (r.integers(STEPS) > STEP) * 100.0,
    "a warm-up in the first half": lambda r: np.minimum(STEP, r.integers(STEPS // 2)) / 10,
    "a backlog that drains": lambda r: -np.minimum(STEP, r.integers(STEPS // 2)) / 10,
    "a cache of random keys": _random_keys,
}
UNBOUNDED: dict[str, Callable[[Random], Floats]] = {
    "a random walk": lambda r: r.normal(size=STEPS + 1).cumsum(),
    "a logarithm": lambda r: (r.random(STEPS + 1) * STEP < r.uniform(20, 300)).cumsum() / 10,
}


def sampled(random: Random, sizes: Floats) -> Series:
    """Take about 150 samples, the first 16 steps among them, as a run does."""
    steps = np.unique([*range(17), *random.integers(STEPS, size=135), STEPS])
    return Series(steps * 1.0, sizes[steps] + 10**9)


def looks(series: Series) -> Iterator[Trend]:
    """Judge the curve at each look of a run that stops by itself."""
    for share in LOOK_SHARES:
        so_far = series[: int(np.searchsorted(series.x, share * STEPS, "right"))]
        if so_far.end >= LEAST_STEPS and len(so_far) > LEAST_SAMPLES:
            yield judge_counter("heap_bytes", [so_far])


def _row(name: str, curve: Callable[[Random], Floats], draws: int, random: Random) -> str:
    grows = level = untrue = untrue_at_any = found = held = 0
    for _ in range(draws):
        sizes, rate = curve(random) * SIZE_BYTES, 10 ** random.uniform(0, 5)
        clean = judge_counter("heap_bytes", [sampled(random, sizes)])
        grows, level = grows + clean.grows, level + (clean.verdict == "no-leak")
        *earlier, last = looks(sampled(random, sizes + rate * STEP))
        is_untrue = [t.verdict == "no-leak" and t.detectable < rate for t in (*earlier, last)]
        untrue, untrue_at_any = untrue + is_untrue[-1], untrue_at_any + any(is_untrue)
        found += last.grows
        held += last.grows and last.rate.low <= rate <= last.rate.high
    shares = [count / draws for count in (grows, level, untrue, untrue_at_any)] + [held / found]
    return f"| {name} | {' | '.join(f'{share:.1%}' for share in shares)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=int(np.random.default_rng().integers(10**6)))
    parser.add_argument("--draws", type=int, default=1000)
    arguments = parser.parse_args()
    random = np.random.default_rng(arguments.seed)
    print(f"Seed {arguments.seed}, {arguments.draws} draws each\n")
    print("| curve | grows | level | untrue resolution | at any look | interval holds the rate |")
    print("|---" * 6 + "|")
    for name, curve in (BOUNDED | UNBOUNDED).items():
        print(_row(name, curve, arguments.draws, random), flush=True)


if __name__ == "__main__":
    main()
