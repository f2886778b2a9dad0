"""Measure what leaklab itself costs, against its goals. Name parts to measure those alone."""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from leaklab.environments import cache
from leaklab.environments.build import interpreter_for, solve
from leaklab.environments.lockfile import Lock, read_lock
from leaklab.experiment.cases.folder import load_folder
from leaklab.experiment.cases.recipes import Environment
from leaklab.store.store import cells_in
from leaklab.workflow.planning.plan import make_plan
from leaklab.workflow.settings import Settings

ROOT = Path(__file__).resolve().parents[1]
LEAKLAB = str(Path(sys.executable).with_name("leaklab"))
ROUNDS = 3
MB = 10**6
Line = tuple[str, str, str, bool]
"""The work, the goal, what was measured, and whether that meets it."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    tree_bytes: int
    """The peak of the sum of PSS over all its processes."""
    job_bytes: int
    """The highest RSS that a measuring job has had."""


def cost_of(command: Sequence[str | Path], folder: Path) -> Cost:
    started_s, tree_bytes, job_bytes = time.monotonic(), 0, 0
    call = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    while call.poll() is None:
        with suppress(psutil.Error, OSError, IndexError):
            tree = [call, *call.children(recursive=True)]
            tree_bytes = max(tree_bytes, sum(one.memory_full_info().pss for one in tree))
            for job in (one for one in tree if "measure" in one.cmdline()):
                status = Path(f"/proc/{job.pid}/status").read_text()
                job_bytes = max(job_bytes, int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024)
        with suppress(psutil.TimeoutExpired):
            call.wait(0.25)
    if call.returncode:
        sys.exit(f"{command} failed")
    return Cost(time.monotonic() - started_s, tree_bytes, job_bytes)


def seconds_of(work: Callable[..., object], *arguments: object) -> float:
    started_s = time.monotonic()
    work(*arguments)
    return time.monotonic() - started_s


def quietly(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")


def disk_bytes(*folders: Path) -> int:
    """`du` counts a file with several names once."""
    total = subprocess.check_output(["du", "-scB1", *folders], text=True).splitlines()[-1]
    return int(total.split()[0])


def environments(scratch: Path) -> Iterator[Line]:
    """Each tool makes it once unmeasured, to fill its cache. Then they take turns."""
    os.environ["LEAKLAB_CACHE"] = str(scratch / "cache")
    os.environ |= {"CONDA_PKGS_DIRS": str(scratch / "conda"), "CONDA_REGISTER_ENVS": "false"}
    os.environ |= {
        "MAMBA_ROOT_PREFIX": str(scratch / "mamba"),
        "PIP_CACHE_DIR": str(scratch / "pip"),
    }
    tools = interpreter_for(solve(Environment(conda=("conda", "micromamba")), ROOT), ROOT).parent
    lock = read_lock(load_folder(ROOT / "repros/tvm-rebuild-leak"), "tvm")
    pip = {"pip": [f"{p.name}=={p.version}" for p in lock.pip]}
    pins = [*(f"{p.name}={p.version}={p.build}" for p in lock.conda), "pip", pip]
    file, prefix = scratch / "environment.yml", scratch / "theirs"
    file.write_text(json.dumps({"channels": ["conda-forge"], "dependencies": pins}))
    os.environ |= {"PIP_NO_DEPS": "1", "CONDA_CHANNELS": "conda-forge"}
    if certificates := os.environ.get("SSL_CERT_FILE"):
        os.environ["MAMBA_SSL_VERIFY"] = certificates
    ours = cache.cache_root() / "environments" / lock.key
    flags = ("env", "create", "--yes", "--quiet", "--file", file, "--prefix", prefix)
    small = solve(Environment(python="3.12", pip=("cowsay==6.1",)), ROOT).pip
    further = Lock.model_validate(dict(lock.model_dump(), pip=(*lock.pip, *small)))
    times: dict[str, list[float]] = {"leaklab": [], "further": [], "conda": [], "micromamba": []}
    for _ in range(1 + ROUNDS):
        for folder in (ours, ours.with_name(further.key), scratch / "cache/downloads/bytecode"):
            shutil.rmtree(folder, ignore_errors=True)
        os.sync()
        times["leaklab"].append(seconds_of(interpreter_for, lock, ROOT))
        os.sync()
        times["further"].append(seconds_of(interpreter_for, further, ROOT))
        for name in ("conda", "micromamba"):
            os.sync()
            times[name].append(seconds_of(quietly, tools / name, *flags))
            shutil.rmtree(prefix)
        print(times, file=sys.stderr)
    took = {name: statistics.median(all_s[1:]) for name, all_s in times.items()}
    figures = ", ".join(f"{name} {took[name]:.1f} s" for name in took if name != "further")
    yield "the TVM environment", "half of conda's", figures, took["leaklab"] <= took["conda"] / 2
    more = disk_bytes(ours, ours.with_name(further.key)) / disk_bytes(ours) - 1
    figures = f"{took['further']:.1f} s, {more:.1%}"
    yield "a further arm", "3 s, 5% more disk", figures, took["further"] <= 3 and more < 0.05


def _project_of(count: int, folder: Path) -> None:
    """Copies of 30 published cases, each with its stored runs under the names of today."""
    published = cells_in(ROOT / "reports/published")
    cells = [cell for cell in published if cell.key[1:] == ("quick", "llvm") and cell.has_run][:30]
    copies = {f"{i}-{cells[i % 30].cell.case}": cells[i % 30] for i in range(count)}
    for name, stored in copies.items():
        shutil.copytree(ROOT / "repros" / stored.cell.case, folder / "repros" / name)
    with chdir(folder):
        for run in make_plan(Settings(cases=("all",), targets=("llvm",))).runs:
            key = run.spec.request.key
            (path,) = copies[key.case].folder.glob(f"{key.arm}.{key.repeat}.*.csv")
            record = json.loads(path.with_suffix(".json").read_text()) | {"case": key.case}
            run.path.parent.mkdir(parents=True, exist_ok=True)
            run.path.write_text(json.dumps(record))
            shutil.copy(path, run.path.with_suffix(".csv"))


def many_cases(scratch: Path) -> Iterator[Line]:
    costs = {}
    for count in (30, 300):
        _project_of(count, folder := scratch / str(count))
        before = {*folder.glob("reports/latest/results/*/*/*/*.csv")}
        costs[count] = cost_of([LEAKLAB, "run", "all", "--target=llvm"], folder)
        assert before == {*folder.glob("reports/latest/results/*/*/*/*.csv")}, "it has measured"
    few, many = costs.values()
    factor = many.seconds / few.seconds
    figures = f"{many.seconds:.1f} s, {many.tree_bytes / MB:.0f} MB, {factor:.1f} times"
    met = many.seconds <= 60 and many.tree_bytes <= 1000 * MB and factor <= 12
    yield f"300 cases, {len(before)} runs", "60 s, 1 GB, 12 times 30 cases", figures, met


LONG_CASE = """
title: A million steps
bug: {summary: It keeps a number.}
fix: {summary: It drops it.}
question: growth
environments: {here: {interpreter: %s}}
arms: {before: {}, after: {}}
comparisons: {fix: {evidence: script}}
scales: {quick: {steps: 1000000, repeats: 1}}
"""
LONG_SCRIPT = """
import itertools, os
kept, steps, leaks = [], itertools.count(), os.environ["LEAKLAB_ARM"] == "before"
def step():
    number = next(steps) + sum(range(2000)) * 0
    if number == 654_321:
        b"x" * 300_000_000
    if leaks:
        kept.append(number)
"""


def long_run(scratch: Path) -> Iterator[Line]:
    (scratch / "case.yaml").write_text(LONG_CASE % json.dumps(sys.executable))
    (scratch / "repro.py").write_text(LONG_SCRIPT)
    cost = cost_of([LEAKLAB, "run", "."], scratch)
    (page,) = scratch.glob("reports/latest/cases/*.quick.html")
    size = page.stat().st_size + page.with_name("leaklab-charts.js").stat().st_size
    charts = json.loads(re.findall(r'"application/json">(.*?)</script>', page.read_text())[0])
    kept = {row["arm"] for row in charts["time"]["data"]["values"] if row["bytes"] > 300 * MB}
    figures = f"{cost.job_bytes / MB:.0f} MB, {size / MB:.2f} MB, {len(kept)} of 2 peaks"
    met = cost.job_bytes < 200 * MB and size < 2 * MB and len(kept) == 2
    yield "a million steps", "200 MB, a page of 2 MB, peaks kept", figures, met


def help_text(scratch: Path) -> Iterator[Line]:
    took = statistics.median(seconds_of(quietly, LEAKLAB, "--help") for _ in range(21))
    yield "leaklab --help", "0.2 s", f"{took:.2f} s", took <= 0.2


GRABBING = """
import os, time
def step():
    time.sleep(0.2)
    for _ in range(%d - 1):
        if not os.fork():
            os.setsid()
            break
    with open("tally", "ab", 0) as tally:
        kept = [(b"x" * 2**20, tally.write(b".")) for _ in range(2000)]
"""


def overshoot(scratch: Path) -> Iterator[Line]:
    """The program counts each MiB that it has filled. The interpreter's own come on top."""
    for processes in (1, 4):
        (scratch / "grab.py").write_text(GRABBING % processes)
        over = []
        for _ in range(20):
            (scratch / "tally").write_text("")
            command = [LEAKLAB, "check", "grab.py", "--memory=500MiB"]
            subprocess.run(command, cwd=scratch, capture_output=True, check=False)
            over.append((scratch / "tally").stat().st_size - 500)
        figures = f"{statistics.median(over):.0f} MiB over, at most {max(over)}"
        yield f"{processes} filling memory, to 500 MiB", "is stopped", figures, max(over) < 1500


PARTS = {part.__name__: part for part in (help_text, overshoot, long_run, many_cases, environments)}


def main() -> None:
    print("| work | goal | measured | |\n|---|---|---|---|")
    for name in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            for *words, met in PARTS[name](Path(scratch)):
                print(
                    "|",
                    " | ".join(map(str, words)),
                    f"| {'met' if met else 'MISSED'} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
