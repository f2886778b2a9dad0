"""What the verdict costs, and how steady it is."""

import argparse
import csv
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from calls import ask, leaklab
from leaklab.environments.build import interpreter_for
from leaklab.environments.lockfile import read_lock
from leaklab.experiment.cases.archive import load_cases
from leaklab.runner.counters.host import usable_cores

LIBC = "import ctypes, os, time\nlibc = ctypes.CDLL(None)\n"
REPEATED = ("reference_to_16_bytes", "rare_and_random", "cache_of_random_keys")
REPEATS = 20
TIMED_WITH_TORCH = """
import time, torch

log, layer, batch = open({log!r}, "w", 1), torch.nn.Linear(64, 64), torch.ones(8, 64)

def step():
    start = time.perf_counter()
    while time.perf_counter() < start + 0.1:
        layer(batch)
    print(start, time.perf_counter(), file=log)
"""


def row(what: str, found: str) -> None:
    print(f"| {what} | {found} |", flush=True)


def script_in(folder: Path, source: str) -> Path:
    (folder / "repro.py").write_text(source)
    return folder / "repro.py"


def speed(folder: Path) -> None:
    slow = "import time\nkept = []\ndef step(): time.sleep(5); kept.append(b'x' * 10**7)"
    found = leaklab("check", script_in(folder, slow))
    row("10 MB per step, steps of 5 s", f"{found['verdict']} after {found['steps']} steps")
    for body in ("libc.malloc(4096)", "libc.malloc(16)", "bytes(4096)"):
        script = script_in(folder, f"{LIBC}def step(): {body}")
        answers = [leaklab("check", script) for _ in range(5)]
        verdicts = "/".join({answer["verdict"] for answer in answers})
        row(f"`{body}`", f"{verdicts} in a median of {median(a['took_s'] for a in answers):.1f} s")

    stamp = folder / "stamp"
    script = script_in(folder, f"open({str(stamp)!r}, 'a').close()\ndef step(): pass")
    waits = []
    for _ in range(6):
        stamp.unlink(missing_ok=True)
        started_s = time.time()
        leaklab("verify", script, "--before=six==1.15.0", "--after=six==1.16.0", "--steps=8")
        waits.append(stamp.stat().st_mtime - started_s)
    row("`verify`, environments cached", f"the script starts after {median(waits[1:]):.1f} s")


def overhead(folder: Path) -> None:
    case = load_cases(["torch-jit-trace-leak"])[0]
    python = interpreter_for(read_lock(case, list(case.case.environments)[-1]), case.path)
    script = script_in(folder, TIMED_WITH_TORCH.format(log=str(folder / "times")))
    found = leaklab("check", script, "--python", python)
    spans = [tuple(map(float, line.split())) for line in (folder / "times").open()]
    share = (spans[-1][1] - spans[0][0]) / sum(end - start for start, end in spans) - 1
    row("100 ms steps, with PyTorch", f"{share:.1%} added to {len(spans)} ({found['verdict']})")

    samples = folder / "samples.csv"
    leaklab("check", script_in(folder, "def step(): pass"), "--steps", 10**6, "--csv", samples)
    rows = [sample for sample in csv.DictReader(samples.open()) if sample["kind"] != "time"]
    live = ("heap_bytes", "python_bytes", "other_mapped_bytes")
    grown = {name: int(rows[-1][name]) - int(rows[0][name]) for name in (*live, "rss_bytes")}
    row(
        "a million empty steps",
        f"{sum(grown[name] for name in live)} bytes of live memory, {grown['rss_bytes']} of RSS",
    )


def pythons(folder: Path) -> None:
    version = folder / "version"
    source = f"{LIBC}import sys\nopen({str(version)!r}, 'w').write(sys.version.split()[0])\n"
    for wanted in ("3.6", "3"):
        verdicts = [
            leaklab("check", script_in(folder, f"{source}def step(): {body}"), "--python", wanted)
            for body in ("ctypes.pythonapi.Py_IncRef(ctypes.py_object(object()))", "object()")
        ]
        leak, clean = verdicts[0]["rate"]["per_step"], verdicts[1]["verdict"]
        row(
            f"Python {version.read_text()}",
            f"a kept `object()`: {leak:g} bytes; a freed one: {clean}",
        )


@contextmanager
def busy(cores: int) -> Iterator[None]:
    spinners = [subprocess.Popen([sys.executable, "-c", "while 1: pass"]) for _ in range(cores)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def repeats(_: Path) -> None:
    seed = random.randrange(10**6)
    for cores in (0, usable_cores()):
        with busy(cores):
            for name in REPEATED:
                verdicts = Counter(ask("leaklab", name, seed)["verdict"] for _ in range(REPEATS))
                said = ", ".join(f"{verdict} {n} of {REPEATS}" for verdict, n in verdicts.items())
                row(f"`{name}`, seed {seed}, {cores} cores busy", said)


def main() -> None:
    parts = {part.__name__: part for part in (speed, overhead, pythons, repeats)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
