"""Trace a command under heaptrack, and read the live bytes of each stack from its record."""

import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PurePath
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

import numpy as np

from leaklab.environments.cache import is_cached
from leaklab.errors import LeaklabError
from leaklab.explain.frames import is_plumbing, short_name
from leaklab.explain.ranking import Stack, rank
from leaklab.files import capture
from leaklab.runner.process.launch import Launch
from leaklab.runner.process.pace import Pace
from leaklab.runner.setup.scratch import scratch_folder
from leaklab.runner.supervisor import supervise
from leaklab.store.traces import Frame, Trace
from leaklab.verdict.model import RunSoFar

_PRELOAD, _INTERPRETER = "libheaptrack_preload.so", "libexec/heaptrack_interpret"
# heaptrack takes itself out of the environment, so it must come after any wrapper.
_UNDER_HEAPTRACK = 'LD_PRELOAD="$0 $LD_PRELOAD" exec "$@"'
CHECKPOINTS, LEAST_SAMPLES = 32, 12
# Reading takes about a second for each 20 MiB.
MAX_RECORD_BYTES = 256 * 2**20
_STANDARD_LIBRARY = re.compile(r"(^|/)library/(std|core|alloc)/|/include/c\+\+/")
_RUST = {"$LT$": "<", "$GT$": ">", "$u20$": " ", "$RF$": "&", "$C$": ",", "..": "::"}


def trace_command(
    launch: Launch, steps: int, time_budget_s: float, say: Callable[[str], None]
) -> Trace:
    """Run a command under heaptrack, and return its growing stacks."""
    if launch.probe == "node":
        return Trace("none", "heaptrack does not see into V8's heap; use Node's --heap-prof")
    try:
        tools = _heaptrack(say)
    except (LeaklabError, OSError):
        return Trace("none", "heaptrack is not installed, and cannot be fetched from conda-forge")
    with scratch_folder() as scratch:
        record = scratch / "heaptrack.raw"
        record.touch()

        def has_enough(so_far: RunSoFar) -> bool:
            is_spent = so_far.stepping_s >= time_budget_s or so_far.step_samples[-1].step >= steps
            is_full = record.stat().st_size > MAX_RECORD_BYTES
            return len(so_far.step_samples) > LEAST_SAMPLES and (is_spent or is_full)

        preload = ("/bin/sh", "-c", _UNDER_HEAPTRACK, str(tools / _PRELOAD))
        own, variables = launch.reproduction, {"DUMP_HEAPTRACK_OUTPUT": str(record)}
        launch = replace(launch, reproduction=replace(own, arguments=(*preload, *own.arguments)))
        launch = replace(launch, probe=None, probe_variables=variables, pace=Pace(rule=has_enough))
        outcome = supervise(launch)
        if outcome.status != "finished":
            return Trace("none", f"the traced run {outcome.reason}")
        if not record.stat().st_size:
            return Trace("none", "heaptrack cannot be loaded into a statically linked program")
        times = [(s.step, s.time_s) for s in outcome.samples if s.kind == "step"]
        times = [(step, time_s) for step, time_s in times if step >= times[-1][0] / 4]
        times = times[:: len(times) // CHECKPOINTS + 1]
        # Symbols are never fetched.
        how: Any = {"stdout": PIPE, "stderr": DEVNULL, "env": {"DEBUGINFOD_URLS": ""}}
        with record.open("rb") as raw, Popen([tools / _INTERPRETER], stdin=raw, **how) as reader:
            found = _Record(reader.stdout or (), [time_s for _, time_s in times])
    reached = [step for step, _ in times[: len(found.values)]]
    if len(reached) < 3:
        return Trace("none", "the traced run ended before it had made enough steps")
    total, sites, flames = rank(reached, found.stacks())
    return Trace("heaptrack", "", reached[0], reached[-1], total, tuple(sites), tuple(flames))


def _heaptrack(say: Callable[[str], None]) -> Path:
    """The folder of its libraries: the machine's, or else conda-forge's."""
    installed = shutil.which("heaptrack")
    for preload in Path(installed).resolve().parents[1].glob("lib*/heaptrack") if installed else ():
        return preload
    from leaklab.environments import build, lockfile, tools  # they need the cli extra

    lock = lockfile.Lock.model_validate_json((tools.LOCKS / "heaptrack.json").read_bytes())
    if not is_cached("environments", lock.key):
        say("fetching heaptrack")
    return build.interpreter_for(lock, tools.LOCKS).parents[1] / "lib/heaptrack"


class _Record:
    """heaptrack's interpreted format: a letter and hexadecimal numbers in each line."""

    def __init__(self, lines: Iterable[bytes], times_s: Sequence[float]) -> None:
        self._tables: dict[bytes, list[bytes]] = defaultdict(lambda: [b""])  # they count from 1
        self._texts: list[str] = []
        self.values: list[dict[bytes, int]] = []
        """At each of the times that it reaches: the live blocks of each size and stack."""
        live: dict[bytes, int] = defaultdict(int)
        for line in lines:
            kind, rest = line[:1], line[2:-1]
            if kind == b"+":
                live[rest] += 1
            elif kind == b"-":
                live[rest] -= 1
            elif kind == b"c":
                due = sum(time_s * 1000 <= int(rest, 16) for time_s in times_s)
                self.values += [dict(live) for _ in range(due - len(self.values))]
            else:
                self._tables[kind].append(rest)

    def stacks(self) -> list[Stack]:
        self._texts = _demangled([entry.partition(b" ")[2] for entry in self._tables[b"s"]])
        sizes: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(len(self.values)))
        for key in self.values[-1]:
            blocks = [level.get(key, 0) for level in self.values]
            if len(set(blocks)) > 1:
                size, trace = self._numbers(b"a", int(key, 16) + 1)
                block_bytes = max(32, (size + 23) // 16 * 16)  # as malloc rounds
                sizes[trace] += np.array(blocks) * block_bytes
        return [Stack(self._frames(trace), values) for trace, values in sizes.items()]

    def _numbers(self, table: bytes, index: int) -> list[int]:
        return [int(word, 16) for word in self._tables[table][index].split()]

    def _frames(self, trace: int) -> tuple[Frame, ...]:
        frames = []
        while trace:
            place, trace = self._numbers(b"t", trace)
            # A function, its file and its line, and then the same of each that it is inlined in.
            _, module, *rest = self._numbers(b"i", place) if place else (0, 0)
            for at in range(0, len(rest), 3):
                function, file, line = (*rest[at : at + 3], 0, 0)[:3]
                name, path = _plain(self._texts[function]), self._texts[file]
                if name and not (is_plumbing(name) or _STANDARD_LIBRARY.search(path)):
                    frames.append(Frame(name, PurePath(path).name, line, native=True))
            if not rest and module:
                frames.append(Frame(PurePath(self._texts[module]).name, "", 0, native=True))
        return tuple(reversed(frames))


def _demangled(texts: Sequence[bytes]) -> list[str]:
    """heaptrack does not know Rust's newer mangling. binutils, which its linker needs, does."""
    joined = b"\n".join(texts).decode(errors="replace")
    if "\n_R" in joined and shutil.which("c++filt"):
        joined = capture(["c++filt"], joined).stdout or joined
    return joined.split("\n")


def _plain(symbol: str) -> str:
    """Rust's symbols hold hashes, and may start with a type in brackets."""
    if found := re.fullmatch(r"_?(.*)::h[0-9a-f]{16}", symbol):
        symbol = re.sub(r"\$\w+\$|\.\.", lambda code: _RUST.get(code[0], ""), found[1])
    symbol = re.sub(r"^<&?([\w:]+).*>::(?=\w)", r"\1::", re.sub(r"\[[0-9a-f]+\]", "", symbol))
    return short_name(symbol).removesuffix("::")
