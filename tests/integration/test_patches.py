"""Arms with patched Python packages, in a locked environment and in one of the user's."""

import hashlib
import os

import pytest
from small_cases import entries_on_llvm, failures, leaklab, make_unique, write_case

from leaklab.environments.build import interpreter_for
from leaklab.environments.lockfile import read_lock
from leaklab.experiment.cases.folder import load_folder

pytestmark = pytest.mark.workflow

ESCAPES = """
    import markupsafe

    def step():
        return len(markupsafe.escape("x" * 100_000 + "<"))
"""
IN_PYTHON = {
    "package": "MarkupSafe",
    "file": "__init__.py",
    "sha256": "1f512743b0ba6e96c1d7a9450e425889e9978eb3d2d15e72dd57c8c47f518686",
    "edits": [
        {"find": "import string\n", "replace": "import string\nkept = []\n"},
        {"find": "    if type(s) is str:\n", "replace": "    if kept.append(s) is None:\n"},
    ],
}
IN_C = {
    "package": "markupsafe",
    "file": "_speedups.c",
    "sha256": "b77b42ea8555efe6e6294aaf08ee69552932f86f000885e958c689c2436d2638",
    "edits": [
        {"find": "switch (PyUnicode_KIND", "replace": "Py_INCREF(s); switch (PyUnicode_KIND"}
    ],
}
# cp writes into the file that is there, which would reach the shared one through a hard link.
COMPILES = """
    gcc -shared -fPIC -I"$LEAKLAB_PREFIX/include/python3.12" \
        "$LEAKLAB_PATCHED/markupsafe/_speedups.c" -o new.so
    cp new.so "$LEAKLAB_PATCHED"/markupsafe/_speedups.*.so
"""
SOURCE = b"ANSWER = 1\n"
SITE = (
    *("single.py", "outside.py", "elsewhere/part.py", "space/part.py"),
    *("whole/__init__.py", "whole/fast.py", "whole/fast.abi3.so"),
)
ANSWERS = """
    import os, subprocess, sys

    asked = os.environ.get("ASKED", "single")
    program = f"import {asked}; raise SystemExit({asked}.ANSWER)"
    answer = subprocess.run([sys.executable, "-c", program]).returncode
    assert answer == (1 if os.environ["LEAKLAB_ARM"] == "before" else 2), answer

    def step(): pass
"""


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path: path.read_bytes() for path in files}


@pytest.mark.network
def test_python_and_c_are_patched_in_the_arms_own_copy(tmp_path):
    build = {"command": ["sh", "-ec", COMPILES]}
    folder = write_case(
        tmp_path / "repros/my case",
        ESCAPES,
        environments={"e": {"python": "3.12", "conda": ["gcc 9.*"], "pip": ["markupsafe==3.0.4"]}},
        arms={
            "python": {"patches": [IN_PYTHON]},
            "c": {"patches": [IN_C], "build": build},
            "unedited": {"patches": [IN_C | {"edits": []}], "build": build},
            "after": {},
        },
        comparisons={
            arm: {"evidence": "forward-ported", "before": arm}
            for arm in ("python", "c", "unedited")
        },
    )
    make_unique(folder)
    assert leaklab("lock", folder, cwd=tmp_path).returncode == 0
    python = interpreter_for(read_lock(load_folder(folder), "e"), folder)
    shared = python.parents[1] / "lib/python3.12/site-packages/markupsafe"
    was = contents(shared)

    assert leaklab("run", "--repeats", 1, cwd=tmp_path).returncode == 0
    *patched, unedited = (
        entries_on_llvm(tmp_path / "reports/latest")["my-case", name]
        for name in ("python", "c", "unedited")
    )
    for entry in patched:
        assert (entry["verdict"], entry["outputs"]) == ("fixed", "same")
        assert entry["before"]["rate"]["per_step"] == pytest.approx(100_000, rel=0.01)
    assert unedited["verdict"] == "not-reproduced"
    assert contents(shared) == was


def patch(package, file, replace="2", **keys):
    edits = [{"find": "1", "replace": replace}]
    sha256 = hashlib.sha256(SOURCE).hexdigest()
    return {
        "patches": [{"package": package, "file": file, "sha256": sha256, "edits": edits} | keys]
    }


def run_arms(project, arms):
    """The failures of these arms, on packages that the user's PYTHONPATH has."""
    site = project / "my site"
    for name in SITE:
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_bytes(SOURCE)
    (site / "whole/linked.py").symlink_to(site / "outside.py")
    (site / "whole/away").symlink_to(site / "elsewhere")
    was = contents(site)
    folder = write_case(
        project / "repros/case",
        ANSWERS,
        arms={"before": {}} | arms,
        comparisons={"fix": {"evidence": "patched", "after": next(iter(arms))}},
    )
    (folder / "local.py").write_bytes(SOURCE)
    done = leaklab("run", "--repeats", 1, cwd=project, env=os.environ | {"PYTHONPATH": str(site)})
    assert done.returncode == (4 if failures(project) else 0)
    assert contents(site) == was
    return {failure["arm"]: failure for failure in failures(project)}


@pytest.mark.weekly
def test_a_patch_reaches_each_kind_of_module_and_child_processes(tmp_path):
    patches = {
        "single": patch("single", "single.py"),
        "whole": patch("whole", "__init__.py"),
        "whole.linked": patch("whole", "linked.py"),
        "space.part": patch("space", "part.py"),
    }
    arms = {
        asked.replace(".", "-"): arm | {"variables": {"ASKED": asked}}
        for asked, arm in patches.items()
    }
    assert run_arms(tmp_path, arms) == {}


@pytest.mark.weekly
def test_a_patch_that_would_not_count_is_an_error_and_no_verdict(tmp_path):
    idle = {"build": {"command": ["python", "-c", "import whole"]}}
    faults = {
        "hash": (patch("whole", "__init__.py", sha256="0" * 64), "and the patch is for 000"),
        "package": (patch("whale", "__init__.py"), "Give the name that it is imported by"),
        "frozen": (patch("os", "os.py"), "has no files of such a package"),
        "neighbour": (patch("single", "outside.py"), "is no file that the program uses"),
        "link": (patch("whole", "away/part.py"), "lies behind a link out of the package"),
        "syntax": (patch("whole", "__init__.py", replace="("), "SyntaxError"),
        "compiled": (patch("whole", "fast.py"), "imports the compiled module beside it"),
        "shadowed": (patch("local", "local.py"), "would not import the patched copy"),
        "idle": (patch("whole", "fast.py") | idle, "nothing in $LEAKLAB_BUILT or $LEAKLAB_PATCHED"),
    }
    failed = run_arms(tmp_path, {name: arm for name, (arm, _) in faults.items()})
    assert {name: failure["reason"] for name, failure in failed.items()} == dict.fromkeys(
        faults, "could not be built"
    )
    for name, (_, message) in faults.items():
        assert message in failed[name]["log_tail"]
        assert str(tmp_path) not in failed[name]["log_tail"]
    assert entries_on_llvm(tmp_path / "reports/latest")["case", "fix"]["verdict"] == "error"
