"""Kill the workflow at seeded moments, start it again, and check what is lost or left.

Each round takes one case from an empty cache to its report, and is killed once in each stage.
"""

import argparse
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[1]
CASE = """
title: A small leak
bug: {summary: It leaks.}
fix: {summary: It frees.}
question: growth
environments: {small: {python: "3.12", pip: [six==1.16.0]}}
build: {command: [sh, -c, 'cd "$LEAKLAB_BUILT"; echo half >made; sleep 0.5; echo whole >made']}
arms: {before: {variables: {LEAK: 1000000}}, after: {variables: {LEAK: 0}}}
comparisons: {fix: {evidence: script}}
scales: {quick: {steps: 24, repeats: 2}}
limits: {memory: 400MiB, time: 60s}
"""
SCRIPT = """
import ctypes, os, signal, six, subprocess, time

assert open(os.environ["LEAKLAB_BUILT"] + "/made").read() == "whole\\n"
signal.signal(signal.SIGTERM, signal.SIG_IGN)
subprocess.run("sleep 100 &", shell=True, start_new_session=True)
with open(os.environ["JOURNAL"], "a") as journal:
    journal.write("{LEAKLAB_ARM}.{PYTHONHASHSEED}\\n".format(**os.environ))
libc = ctypes.CDLL(None)

def step():
    time.sleep(0.01)
    if size := int(os.environ["LEAK"]):
        libc.malloc(size)
"""
RUNS = 4
COMMANDS = {
    "leaklab": ["leaklab", "run", "--cores=2"],
    "snakemake": ["snakemake", "--cores=2", f"--snakefile={ROOT / 'Snakefile'}"],
}
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)
STAGES = ("building", "measuring", "rendering")
GONE_WITHIN_S = 5


class Project:
    def __init__(self, folder: Path) -> None:
        self.folder, self.journal = folder, folder / "journal"
        self.cache, self.report = folder / "cache", folder / "reports/latest"
        self.variables = os.environ | {
            "LEAKLAB_CACHE": str(self.cache),
            "JOURNAL": str(self.journal),
            "TMPDIR": str(folder / "tmp"),
        }
        case = folder / "repros/case"
        case.mkdir(parents=True)
        (folder / "tmp").mkdir()
        (case / "case.yaml").write_text(CASE)
        (case / "repro.py").write_text(SCRIPT)
        self.start(["leaklab", "lock"]).wait()

    def empty(self, *, downloads: bool) -> None:
        for section in ("environments", "builds", *(["downloads"] if downloads else [])):
            shutil.rmtree(self.cache / section, ignore_errors=True)
        shutil.rmtree(self.report, ignore_errors=True)
        self.journal.write_text("")

    def start(self, words: list[str]) -> "subprocess.Popen[bytes]":
        with (self.folder / "log").open("w") as log:
            return subprocess.Popen(
                [sys.executable, "-m", *words],
                cwd=self.folder,
                env=self.variables,
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    def finished(self) -> dict[str, bytes]:
        records = self.report.glob("results/*/*/*/*-*.json")
        return {p.name: p.read_bytes() + p.with_suffix(".csv").read_bytes() for p in records}

    def has_reached(self, stage: str) -> bool:
        if stage == "building":
            return (self.cache / "environments").exists()
        return bool(self.journal.read_text()) if stage == "measuring" else self._all_ran()

    def _all_ran(self) -> bool:
        return len([*self.report.glob("results/*/*/*/*-*.json")]) >= RUNS

    def survivors(self) -> list[psutil.Process]:
        """Every process that the call has started inherits the journal's name."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("JOURNAL") == str(self.journal):
                    found.append(process)
        return found

    def installed(self) -> dict[Path, int]:
        paths = self.cache.glob("environments/*/lib/**/*")
        return {p: p.stat().st_size for p in paths if p.is_file() and p.suffix != ".pyc"}

    def require(self, holds: object, problem: str) -> None:
        if not holds:
            log = (self.folder / "log").read_text()[-3000:]
            for process in self.survivors():
                print("left:", process.cmdline())
                process.kill()
            sys.exit(f"{log}\nFAILED: {problem}")


def wait_until(holds: Callable[[], object], most_s: float) -> bool:
    end_s = time.monotonic() + most_s
    while not holds():
        if time.monotonic() > end_s:
            return False
        time.sleep(0.01)
    return True


def lengths_of_stages(project: Project) -> dict[str, float]:
    project.empty(downloads=False)
    call, times = project.start(COMMANDS["leaklab"]), []
    for stage in STAGES:
        reach(project, call, stage)
        times.append(time.monotonic())
    project.require(call.wait() == 0, "it fails with no kill")
    times.append(time.monotonic())
    return {stage: times[index + 1] - times[index] for index, stage in enumerate(STAGES)}


def reach(project: Project, call: "subprocess.Popen[bytes]", stage: str) -> None:
    wait_until(lambda: project.has_reached(stage) or call.poll() is not None, 300)
    project.require(project.has_reached(stage), f"it did not get to {stage}")


def one_round(
    project: Project, lengths_s: dict[str, float], chance: random.Random, most: int
) -> list[tuple[str, str]]:
    """The stage and the signal of each kill that met a running call."""
    project.empty(downloads=chance.random() < 0.3)
    name, kills = chance.choice([*COMMANDS]), []
    for stage in [*STAGES[:most], None]:
        finished, begun = project.finished(), len(project.journal.read_text().split())
        call = project.start(COMMANDS[name])
        what = f"{name} after its kills"
        if stage:
            number, send = chance.choice(SIGNALS), chance.choice([os.kill, os.killpg])
            what = f"{number.name} by {send.__name__} to {name} while {stage}"
            reach(project, call, stage)
            # A resumed call is past the start of its stage before it has imported anything.
            wait_until(lambda: len(project.survivors()) > 1 or call.poll() is not None, 60)  # noqa: B023
            time.sleep(chance.uniform(0, lengths_s[stage]))
            if call.poll() is None:
                kills.append(([*filter(project.has_reached, STAGES)][-1], number.name))
                send(call.pid, number)
        project.require(wait_until(lambda: call.poll() is not None, 300), f"{what}: it hangs")  # noqa: B023
        project.require(stage or call.returncode == 0, f"{what}: it fails")
        gone = wait_until(lambda: not project.survivors(), GONE_WITHIN_S)
        project.require(gone, f"{what}: a process lives on")
        project.require(finished.items() <= project.finished().items(), f"{what}: a run is lost")
        started = project.journal.read_text().split()[begun:]
        again = [run for run in started if any(file.startswith(run) for file in finished)]
        project.require(not again, f"{what}: it repeats {again}")
    summary = json.loads((project.report / "summary.json").read_text())
    verdicts = [entry["verdict"] for entry in summary["comparisons"]]
    project.require(verdicts == ["fixed"] and not summary["failures"], f"it reports {summary}")
    project.require(len(project.finished()) == RUNS, "it has other runs than it planned")
    project.require(not [*project.report.rglob("*.partial")], "half a file is left")
    return kills


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    chance, kills = random.Random(arguments.seed), Counter[tuple[str, str]]()
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(Path(scratch))
        lengths_s = lengths_of_stages(project)
        whole = project.installed()
        while left := arguments.kills - kills.total():
            kills.update(one_round(project, lengths_s, chance, left))
            project.require(project.installed() == whole, "its environment is not whole")
    print("| stage |", " | ".join(number.name for number in SIGNALS), "|\n|---|---|---|---|")
    for stage in STAGES:
        print(f"| {stage} |", " | ".join(str(kills[stage, n.name]) for n in SIGNALS), "|")
    print(f"{kills.total()} kills lost no run, repeated none, and left no process.")


if __name__ == "__main__":
    main()
