"""Does this running process leak? It is only read, and never stopped."""

import argparse
import json
import math
import os
import select
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from leaklab.commands import options
from leaklab.errors import InputError
from leaklab.flags import parse_flag

DEFAULT_TICK_S, SHORTEST_TICK_S = 0.1, 0.01
_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `leaklab watch`."""
    parser.epilog = "Enter or SIGUSR1 gives the verdict so far. Ctrl-C gives the last one."
    add = parser.add_argument
    add("pid", type=int, metavar="PID", help="the process, whose descendants count too")
    add("--budget", metavar="SECONDS", help="how long to watch (default: until it ends)")
    add("--every", metavar="SECONDS", help=f"the time between samples (default: {DEFAULT_TICK_S})")
    options.add_outputs(parser)


def execute(arguments: argparse.Namespace) -> int:
    """Sample the process until it ends or the user has had enough, and show the verdict."""
    from leaklab.commands.output.files import errors_as_json, output_files
    from leaklab.commands.output.progress import display
    from leaklab.commands.output.script import show
    from leaklab.curves.watching import Watch
    from leaklab.runner.counters.host import require_linux
    from leaklab.runner.request import RunKey

    def tell() -> None:
        result = watch.result()
        print(json.dumps(result.as_json()) if arguments.json else result.sentence, flush=True)

    with errors_as_json(arguments):
        require_linux()
        time_budget_s = _seconds("budget", arguments.budget, math.inf)
        files = output_files(arguments)
        watch = Watch(arguments.pid, _seconds("every", arguments.every, DEFAULT_TICK_S))
    wait, shown = _listener(tell), display()
    shown.say(f"Ctrl-C ends the watch. For a verdict now: Enter, or kill -USR1 {os.getpid()}")
    with shown.watch(RunKey(watch.name, "llvm", "check", 1), watch.wording) as progress:
        watch.follow(time_budget_s, wait, progress)
    return show(arguments, watch.result(), files)


def _seconds(flag: str, typed: str | None, default: float) -> float:
    from leaklab.experiment.quantities import parse_duration

    seconds: float = default if typed is None else parse_flag(f"--{flag}", parse_duration, typed)
    if seconds < SHORTEST_TICK_S:
        raise InputError(f"--{flag}: must be {SHORTEST_TICK_S} s or more.")
    return seconds


def _listener(tell: Callable[[], None]) -> Callable[[float], bool]:
    """It waits so many seconds, tells when it is asked, and returns whether to end."""
    signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wakeup)
    for number in (signal.SIGUSR1, *_ENDINGS):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as by nohup
            signal.signal(number, lambda *_: None)

    def wait(seconds: float) -> bool:
        end_s = time.monotonic() + seconds
        while ready := select.select(
            [signals, *_keyboard()], [], [], max(0, end_s - time.monotonic())
        )[0]:
            heard = os.read(ready[0], 4096)
            if not heard or (ready[0] == signals and set(heard) & set(_ENDINGS)):
                return True
            tell()
        return False

    return wait


def _keyboard() -> list[int]:
    """Reading it from the background would stop us."""
    with suppress(OSError):
        return [0] if os.tcgetpgrp(0) == os.getpgrp() else []
    return []
