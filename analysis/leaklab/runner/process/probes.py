"""Choose the probe for a command: Python's, Node's or malloc's."""

import json
import platform
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from leaklab.runner.process.launch import PROBE, Launch

HERE = PROBE.with_name("commands")
_PYTHON = re.compile(r"python[\d.]*")
_COMPILE_S = 60


def with_probe(launch: Launch, scratch: Path) -> Launch:
    """Add the probe that fits a command. With none, the command is seen from outside."""
    reproduction, sampling = launch.reproduction, launch.reproduction.sampling
    if reproduction.script or sampling is None or sampling.protocol:
        return launch
    path = _found(reproduction.arguments[0], launch)
    if path is None:
        return launch
    head = b""
    with suppress(OSError), path.open("rb") as stream:
        head = stream.read(4096)
    runner = _runner(path, head)
    if runner.name in ("node", "nodejs"):
        require = f"--require {json.dumps(str(HERE / 'node_probe.cjs'), ensure_ascii=False)}"
        return replace(launch, probe="node", probe_variables=_added(launch, NODE_OPTIONS=require))
    is_served = sampling.request or sampling.client
    if is_served and _PYTHON.fullmatch(runner.name) and (run := _as_script(launch, path, runner)):
        return run
    is_static = head.startswith(b"\x7fELF") and b"ld-linux" not in head
    if is_static or not (library := _compiled(scratch)):
        return launch
    variables = _added(launch, LD_PRELOAD=str(library), ASAN_OPTIONS="verify_asan_link_order=0")
    return replace(launch, probe="malloc", probe_variables=variables)


def _found(word: str, launch: Launch) -> Path | None:
    name = str(launch.folder / word) if "/" in word else word
    found = shutil.which(name, path=launch.variables.get("PATH"))
    return Path(found) if found else None


def _runner(path: Path, head: bytes) -> Path:
    """The program itself, or the one that its first line names."""
    if not head.startswith(b"#!"):
        return path
    argv = head[2:].partition(b"\n")[0].decode(errors="replace").split()
    return Path(next((w for w in argv if w[0] != "-" and Path(w).name != "env"), path))


def _as_script(launch: Launch, path: Path, python: Path) -> Launch | None:
    """`uvicorn app:app`, `python server.py` or `python -m http.server`."""
    script, *argv = (str(path), *launch.reproduction.arguments[1:])
    if python == path:
        argv = argv[argv[:1] == ["-u"] :]
        if not argv or (argv[0].startswith("-") and argv[0] != "-m"):
            return None
        script = str(HERE / "run_module.py") if argv[0] == "-m" else argv[0]
        del argv[0]
    if not (launch.folder / script).is_file():
        return None
    made = replace(launch.reproduction, script=launch.folder / script, arguments=tuple(argv))
    return replace(launch, reproduction=made, python=_found(str(python), launch) or python)


def _compiled(scratch: Path) -> Path | None:
    """It takes a tenth of a second. LD_PRELOAD has no way to quote a path."""
    library, (name, version) = scratch / "malloc_probe.so", platform.libc_ver()
    has_totals = name == "glibc" and [*map(int, version.split(".")[:2])] >= [2, 33]
    if has_totals and not re.search("[ :]", str(library)):
        with suppress(OSError, subprocess.SubprocessError):
            command = ["cc", "-shared", "-fPIC", "-pthread", "-o", library, HERE / "malloc_probe.c"]
            subprocess.run(command, capture_output=True, timeout=_COMPILE_S, check=True)  # type: ignore[arg-type]
            return library
    return None


def _added(launch: Launch, **additions: str) -> dict[str, str]:
    return {name: f"{launch.variables.get(name, '')} {w}".strip() for name, w in additions.items()}
