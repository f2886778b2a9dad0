"""Show what this machine can measure."""

import argparse
import shutil
import sys
from pathlib import Path

from leaklab.errors import EXIT_FAILED


def configure(parser: argparse.ArgumentParser) -> None:
    """It has no options."""


def execute(arguments: argparse.Namespace) -> int:
    from leaklab.cases.recipes import Limits
    from leaklab.cli.terminal import print_table
    from leaklab.counters import COUNTERS
    from leaklab.environments import cache, conda
    from leaklab.measure.cgroup import delegated
    from leaklab.measure.host import describe_host, require_linux, usable_memory_bytes
    from leaklab.measure.launch import base_variables, scratch_folder
    from leaklab.measure.pace import Pace
    from leaklab.measure.program import Program, Reproduction
    from leaklab.measure.result import Host
    from leaklab.measure.supervisor import supervise
    from leaklab.units import amount, counted

    require_linux()
    with scratch_folder() as scratch:
        script, python = scratch / "idle.py", Path(sys.executable)
        script.write_text("def step(): pass\n")
        variables = base_variables(python, scratch, locked=False)
        pace = Pace(steps=1, every_step=True)
        trial = supervise(
            Program(Reproduction(script), python, scratch, variables, Limits(time=60), pace)
        )
    seen = {counter for sample in trial.samples for counter in sample.counters}
    on_host = {name: counter for name, counter in COUNTERS.items() if not name.startswith("gpu_")}
    missing = [counter.label for name, counter in on_host.items() if name not in seen]
    host, root = Host(**describe_host()), cache.cache_root()
    free_bytes = shutil.disk_usage(next(p for p in (root, *root.parents) if p.exists())).free
    print_table(
        ["check", "found"],
        [
            ("system", f"{host.system}, kernel {host.kernel}, {host.libc}"),
            (
                "hardware",
                f"{host.cpu}, {counted(host.cores, 'core')}, {amount(usable_memory_bytes())}",
            ),
            (
                "platform",
                f"{conda.platform()}; locks need glibc {conda.GLIBC_FLOOR} or later",
            ),
            ("trial run", f"{trial.reason}\n{trial.log_tail}" if trial.reason else "finished"),
            ("counters", f"missing: {', '.join(missing)}" if missing else f"all {len(on_host)}"),
            (
                "limits",
                "watched, and backed by cgroup v2"
                if delegated()
                else "watched; no cgroup v2 is delegated",
            ),
            ("cuda", ", ".join(host.gpus) or "no NVIDIA GPU, so no cuda code is executed"),
            ("cache", f"{root}: {amount(cache.size_bytes())} used, {amount(free_bytes)} free"),
        ],
    )
    return 0 if trial.status == "finished" else EXIT_FAILED
