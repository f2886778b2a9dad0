"""Run an installer, so that it neither outlives leaklab nor waits for a server for ever."""

import select
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from leaklab import watchdog
from leaklab.errors import LeaklabError

STALL_S = 120
# Less than this in that time is a runtime's idle ticking.
_LEAST_BYTES, _LEAST_TICKS = 2**16, 50
_LOG_CHARACTERS = 2000


class ToolFailed(LeaklabError):
    """Its text is the end of the tool's errors."""


def run_tool(
    command: Sequence[str | Path],
    *,
    text: str = "",
    variables: Mapping[str, str] | None = None,
    folder: Path | None = None,
    may_stall: bool = False,
) -> str:
    """Run a tool and return its output. One that `may_stall` has no timeouts of its own."""
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8") as given,
        tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as output,
        tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as errors,
    ):
        given.write(text)
        given.seek(0)
        process, control = watchdog.start(
            command, env=variables, cwd=folder, stdin=given, stdout=output, stderr=errors
        )
        with process, control:
            watchdog.read_number(control)
            if may_stall:
                _wait_while_busy(process.pid, control.fileno())
            returncode = watchdog.read_number(control)
        output.seek(0)
        errors.seek(0)
        if returncode != 0:
            raise ToolFailed(errors.read().strip()[-_LOG_CHARACTERS:] or "It was ended.")
        return output.read()


def _wait_while_busy(pid: int, control: int) -> None:
    last, busy_s = (0, 0), time.monotonic()
    while not select.select([control], [], [], STALL_S / 10)[0]:
        now = _work_of(pid)
        if abs(now[0] - last[0]) >= _LEAST_BYTES or abs(now[1] - last[1]) >= _LEAST_TICKS:
            last, busy_s = now, time.monotonic()
        elif time.monotonic() > busy_s + STALL_S:
            raise ToolFailed(f"Nothing has arrived for {STALL_S} s. Check the network or mirror.")


def _work_of(ancestor: int) -> tuple[int, int]:
    """The bytes read and written, and the clock ticks computed."""
    size_bytes = ticks = 0
    for pid in watchdog.descendants(ancestor):
        with suppress(OSError):
            ticks += sum(map(int, watchdog.stat_fields(pid)[11:15]))
            size_bytes += sum(map(int, Path(f"/proc/{pid}/io").read_text().split()[1:4:2]))
    return size_bytes, ticks
