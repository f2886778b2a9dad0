"""Small cases that really leak, and the way to run leaklab on them."""

import csv
import json
import shutil
import signal
import subprocess
import sys
import textwrap
import uuid
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

from ruamel.yaml import YAML

from leaklab.commands import main

ROOT = Path(__file__).resolve().parents[1]
ARCHIVE = {path.parent.name for path in ROOT.glob("repros/*/case.yaml")}
TVM_CASES = {"tvm-cuda-oom", "tvm-param-retention", "tvm-rebuild-leak"}
NEEDS_A_GPU = "It needs a GPU, and the machine has no NVIDIA GPU."

HOSTILE = "</script><img src=x onerror=\"document.title='owned'\"> {{ 7 }} [red]"

NATIVE_LEAK = """
    import ctypes, os

    libc = ctypes.CDLL(None)

    def step():
        if size := int(os.environ["LEAK"]):
            libc.malloc(size)
        return [1.5, "same"]
"""


def write_case(folder, source=NATIVE_LEAK, before=100_000, after=0, **keys):
    case = {
        "title": "A small leak",
        "bug": {"summary": "It leaks."},
        "fix": {"summary": "It frees."},
        "question": "growth",
        "environments": {"here": {"interpreter": sys.executable}},
        "arms": {
            "before": {"variables": {"LEAK": before}},
            "after": {"variables": {"LEAK": after}},
        },
        "comparisons": {"fix": {"evidence": "script"}},
        "scales": {"quick": {"steps": 24, "repeats": 2}},
        "limits": {"memory": "400MiB", "time": "60s"},
    } | keys
    folder.mkdir(parents=True, exist_ok=True)
    YAML(typ="safe", pure=True).dump(case, folder / "case.yaml")
    (folder / "repro.py").write_text(textwrap.dedent(source))
    return folder


def make_unique(folder):
    """Builds are cached by a case's files, and the user's cache outlives a run of the tests."""
    (folder / "unique.txt").write_text(uuid.uuid4().hex)


@contextmanager
def edited_copy(name, folder):
    """Of one of the archive's cases. What the block does to its keys is saved."""
    shutil.copytree(ROOT / "repros" / name, folder)
    yaml = YAML(typ="safe", pure=True)
    case = yaml.load(folder / "case.yaml")
    yield case
    yaml.dump(case, folder / "case.yaml")


def call(module, *arguments, cwd, timeout=1200, **options):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    done = subprocess.run(
        command, cwd=cwd, capture_output=True, text=True, timeout=timeout, **options
    )
    print(done.stdout, done.stderr)
    assert "Traceback" not in done.stderr
    return done


def leaklab(*arguments, cwd, **options):
    return call("leaklab", *arguments, cwd=cwd, **options)


def in_process(*arguments, cwd):
    """Call the command line with no new process, which is enough where it refuses its input."""
    handler = signal.getsignal(signal.SIGTERM)
    with chdir(cwd), redirect_stdout(StringIO()) as out, redirect_stderr(StringIO()) as err:
        try:
            code = main([*map(str, arguments)])
        except SystemExit as ending:  # from argparse
            code = ending.code
        finally:
            signal.signal(signal.SIGTERM, handler)
    print(out.getvalue(), err.getvalue())
    return subprocess.CompletedProcess(arguments, code, out.getvalue(), err.getvalue())


def write_script(folder, source, name="repro.py"):
    (folder / name).write_text(textwrap.dedent(source))
    return name


def answer(*arguments, cwd, via=leaklab, **options):
    """The JSON of check or verify, with the exit code and standard error."""
    done = via(arguments[0], "--json", *arguments[1:], cwd=cwd, **options)
    return json.loads(done.stdout) | {"exit": done.returncode, "stderr": done.stderr}


def write_package(folder, body, version="1.0"):
    """A project whose module `leaky` has a function `work` with this body."""
    folder.mkdir(exist_ok=True)
    (folder / "pyproject.toml").write_text(
        '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
        f'[project]\nname = "leaky"\nversion = "{version}"\n'
    )
    (folder / "leaky.py").write_text(f"import random\nkept = []\ndef work():\n    {body}\n")
    return folder


def _summary(report):
    summary = json.loads((report / "summary.json").read_text())
    assert summary["format"] == 1
    return summary


def comparisons(project, output="reports/latest", target="llvm"):
    entries = _summary(project / output)["comparisons"]
    return {entry["case"]: entry for entry in entries if entry["target"] == target}


def failures(project):
    return _summary(project / "reports/latest")["failures"]


def entries_on(target, report, scale="quick"):
    """The comparisons in the report's folder, by case and name."""
    return {
        (entry["case"], entry["name"]): entry
        for entry in _summary(report)["comparisons"]
        if (entry["scale"], entry["target"]) == (scale, target)
    }


def entries_on_llvm(report, scale="quick"):
    return entries_on("llvm", report, scale)


def stored_runs(project):
    paths = project.glob("reports/latest/results/*/*/*/*.csv")
    return {(path.parents[2].name, path.name, path.stat().st_mtime_ns) for path in paths}


def steps_with_children(report, case, arm, scale="quick"):
    """On cuda, TVM starts no child but nvcc. One may start and end between two samples."""
    paths = report.glob(f"results/{case}/{scale}/cuda/{arm}.*.csv")
    rows = (row for path in paths for row in csv.DictReader(path.open()))
    return {int(row["step"]) for row in rows if int(row["children"] or 0)} - {0}


def assert_wide_margins(entry):
    """Every run lies a tenth or more from the budget, also with the tasks in the worst order."""
    (backwards,) = (arm for arm in entry["controls"] if arm["arm"] == "reversed")
    assert (
        min(entry["before"]["peak_bytes"] + backwards["peak_bytes"])
        > 1.1 * entry["threshold_bytes"]
    )
    assert max(entry["after"]["peak_bytes"]) < 0.9 * entry["threshold_bytes"]


def assert_compiling_changes_nothing(entry, stock, figure, key):
    (unedited,) = (arm[figure] for arm in entry["controls"] if arm["arm"] == "unedited")
    assert entry[stock][figure]["low"] <= unedited[key] <= entry[stock][figure]["high"]
