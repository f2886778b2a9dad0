"""Time `make report` in a fresh clone with empty caches, and count what each change re-measures.

leaklab itself is installed first. Give it a commit to time that one, and not the checkout's.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from leaklab.store.reading import read_record

ROOT = Path(__file__).resolve().parents[1]


def timed(label: str, clone: Path, arguments: str = "") -> None:
    def runs() -> dict[Path, int]:
        paths = clone.glob("reports/latest/results/*/*/*/*.csv")
        made = (path for path in paths if read_record(path.with_suffix(".json")).was_run)
        return {path: path.stat().st_mtime_ns for path in made}

    caches = {"LEAKLAB_CACHE": clone.parent / "cache", "PIP_CACHE_DIR": clone.parent / "pip"}
    before, started_s = runs(), time.monotonic()
    with subprocess.Popen(
        ["make", "report", f"ARGS={arguments}"],
        cwd=clone,
        env=os.environ | {name: str(path) for name, path in caches.items()},
        stdout=subprocess.PIPE,
        text=True,
    ) as make:
        verdicts_s = [time.monotonic() for line in make.stdout or () if line.startswith("=> ")]
    if make.returncode:
        sys.exit(f"{label}: make report has failed.")
    took_s = time.monotonic() - started_s
    measured = [path for path, made in runs().items() if before.get(path) != made]
    cases = ", ".join(sorted({path.parents[2].name for path in measured})) or "none"
    first_s = verdicts_s[0] - started_s if verdicts_s else took_s
    print(f"| {label} | {took_s:.1f} s | {first_s:.1f} s | {len(measured)} | {cases} |", flush=True)


def append(path: Path, text: str) -> None:
    path.write_text(path.read_text() + text)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch, "leaklab")
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
        subprocess.run(["git", "checkout", "--quiet", *sys.argv[1:]], cwd=clone, check=True)
        subprocess.run(["make", "--silent", ".venv/.installed"], cwd=clone, check=True)
        print("| call | took | first verdict | runs measured | of cases |\n|---|---|---|---|---|")
        timed("cold", clone)
        timed("environments and builds cached", clone, "--audit")
        timed("nothing changed", clone)
        append(clone / "repros/tvm-param-retention/repro.py", "# changed\n")
        timed("one case changed", clone)
        append(clone / "analysis/leaklab/report/templates/style.css", "/* changed */\n")
        timed("a template changed", clone)


if __name__ == "__main__":
    main()
