"""Show what this machine can measure."""

import argparse
import shutil

from leaklab.errors import EXIT_FAILED


def configure(parser: argparse.ArgumentParser) -> None:
    """Add nothing, since this command has no arguments."""


def execute(arguments: argparse.Namespace) -> int:
    """Make a test run, and print what it shows of the machine."""
    from leaklab.commands.output.terminal import print_table
    from leaklab.counters import COUNTERS, OF_A_LIBRARY
    from leaklab.environments import cache
    from leaklab.environments.installers import conda
    from leaklab.runner.counters.host import require_linux, usable_memory_bytes
    from leaklab.runner.display import Display
    from leaklab.runner.process.cgroup import delegated
    from leaklab.runner.setup.scratch import scratch_folder
    from leaklab.scripts.runs import run_script
    from leaklab.scripts.script import make_script
    from leaklab.units import amount, counted

    require_linux()
    with scratch_folder() as scratch:
        (scratch / "idle.py").write_text("def step(): pass\n")
        script = make_script(scratch / "idle.py", (), None, {}, {"steps": 1, "timeout": 60})
        run = run_script(script, Display()).arms[0].run
    record, seen = run.record, {counter for sample in run.samples for counter in sample.counters}
    on_host = {name: counter for name, counter in COUNTERS.items() if name not in OF_A_LIBRARY}
    missing = [counter.label for name, counter in on_host.items() if name not in seen]
    host, root = record.host, cache.cache_root()
    free_bytes = shutil.disk_usage(next(p for p in (root, *root.parents) if p.exists())).free
    limits = ", and backed by cgroup v2" if delegated() else "; no cgroup v2 is delegated"
    found = {
        "system": f"{host.system}, kernel {host.kernel}, {host.libc}",
        "hardware": f"{host.cpu}, {counted(host.cores, 'core')}, {amount(usable_memory_bytes())}",
        "platform": f"{conda.platform()}; locks need glibc {conda.GLIBC_FLOOR} or later",
        "test run": f"{record.reason}\n{record.log_tail}" if record.reason else "finished",
        "counters": f"missing: {', '.join(missing)}" if missing else f"all {len(on_host)}",
        "limits": f"watched{limits}",
        "cuda": ", ".join(host.gpus) or "no NVIDIA GPU, so no cuda code is executed",
        "cache": f"{root}: {amount(cache.size_bytes())} used, {amount(free_bytes)} free",
    }
    print_table(["check", "found"], found.items())
    return 0 if record.status == "finished" else EXIT_FAILED
