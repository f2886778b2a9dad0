"""A fix as it was posted, and the questions other than growth."""

import sys

import pytest
from small_cases import NATIVE_LEAK, answer, in_process, write_package, write_script

SHORT = ("--steps", 300)
PATCH = """\
Subject: [PATCH] Keep nothing

diff --git a/src/leaky.py b/src/leaky.py
--- a/src/leaky.py
+++ b/src/leaky.py
@@ -12,3 +12,3 @@
 kept = []
 def work():
-    kept.append(bytes(4000))
+    bytes(4000)
diff --git a/tests/test_it.py b/tests/test_it.py
--- a/tests/test_it.py
+++ b/tests/test_it.py
@@ -1 +1 @@
-a
+b
"""


@pytest.mark.network
def test_a_patch_goes_on_a_copy_of_the_other_sides_package(tmp_path):
    write_package(tmp_path / "old", "kept.append(bytes(4000))")
    script = write_script(tmp_path, "import leaky\nfor _ in range(3): leaky.work()")
    (tmp_path / "Fix.PATCH").write_text(PATCH, encoding="utf-8-sig", newline="\r\n")
    words = ("verify", script, "--before", "./old", "--after", "Fix.PATCH", *SHORT)
    found = answer(*words, cwd=tmp_path)
    assert found["verdict"] == "fixed"
    assert "applied Fix.PATCH, without b/tests/test_it.py" in found["stderr"]

    (tmp_path / "Fix.PATCH").write_text(PATCH.replace("-    kept.app", "-    other.app"))
    found = answer(*words, cwd=tmp_path)
    assert (found["exit"], found["reason"].split("\n")[0]) == (2, "Fix.PATCH: cannot be applied.")


@pytest.mark.network
def test_a_patch_of_c_is_built_from_the_releases_source(tmp_path):
    (tmp_path / "leak.diff").write_text(
        "--- a/src/markupsafe/_speedups.c\n+++ b/src/markupsafe/_speedups.c\n@@ -1,2 +1,3 @@\n"
        " #include <Python.h>\n"
        "+#define PyUnicode_New(size, most) (PyMem_RawMalloc(4088), PyUnicode_New(size, most))\n"
        " \n"
    )
    script = write_script(tmp_path, "import markupsafe\ndef step(): return markupsafe.escape('<')")
    sides = ("--before", "leak.diff", "--after", "MarkupSafe==3.0.2")
    found = answer("verify", script, *sides, *SHORT, cwd=tmp_path)
    assert (found["verdict"], found["outputs"]) == ("fixed", "same")
    assert found["before"]["rate"]["per_step"] == pytest.approx(4096, rel=0.03)


def test_a_side_may_be_a_variable_and_before_may_be_left_out(tmp_path):
    script = write_script(tmp_path, NATIVE_LEAK)
    found = answer("verify", script, "--env=LEAK=900", "--after=LEAK=0", *SHORT, cwd=tmp_path)
    assert found["verdict"] == "fixed"


def test_the_sides_may_be_two_scripts(tmp_path):
    write_script(tmp_path, "kept = []\nwhile True: kept.append(bytes(900))", "old.py")
    write_script(tmp_path, "```py\nwhile True: kept = bytes(900)\n```", "new.md")
    sides = ("--before", "old.py", "--after", "new.md")
    assert answer("verify", *sides, *SHORT, "--html=a.html", cwd=tmp_path)["verdict"] == "fixed"
    assert "<h3>new.md</h3>" in (tmp_path / "a.html").read_text()


@pytest.mark.network
def test_a_side_may_be_another_python_with_a_package_from_conda_forge(tmp_path):
    source = """
        import sys
        kept = []
        def step():
            if sys.version_info[:2] != (3, 6):
                return kept.append(bytes(900))
            import os, six
            assert "conda-meta" in os.listdir(sys.prefix) and six.__version__ == "1.16.0"
    """
    sides = ("--before", sys.executable, "--after=python==3.6", "--after=conda-forge::six=1.16.0")
    found = answer("verify", write_script(tmp_path, source), *sides, *SHORT, cwd=tmp_path)
    assert found["verdict"] == "fixed"


@pytest.mark.slow
def test_peak_and_retention_are_told_apart(tmp_path):
    source = """
        import os
        data = b"x" * (40 << 20)
        if os.environ.get("COPY"):
            len(data + b"y")
    """
    words = ("verify", write_script(tmp_path, source), "--before", "COPY=1", "--question")
    peak = answer(*words, "peak", "--html=a.html", "--markdown=a.md", cwd=tmp_path)
    assert (peak["verdict"], peak["exit"], peak["question"]) == ("reduced", 0, "peak")
    assert peak["saving"]["low"] < 40 << 20 < peak["saving"]["high"]
    assert "peak lower now?" in (tmp_path / "a.html").read_text()
    held = answer(*words, "retention", cwd=tmp_path)
    assert (held["verdict"], held["exit"]) == ("not-fixed", 1)


@pytest.mark.slow
def test_what_a_step_leaves_is_held_afterwards(tmp_path):
    source = "import os\ndef step():\n global last\n last = b'x' * (int(os.environ['N']) << 20)"
    sides = ("--before", "N=10", "--after", "N=30", "--question", "retention")
    found = answer("verify", write_script(tmp_path, source), *sides, cwd=tmp_path)
    assert found["verdict"] == "regressed"
    assert found["saving"]["value"] == pytest.approx(-20 << 20, rel=0.02)


@pytest.mark.slow
def test_a_commands_last_instant_counts_for_its_peak(tmp_path):
    command = ("--", "sh", "-c", "exec dd if=/dev/zero of=/dev/null count=1 bs=$SIZE")
    sides = ("--before", "SIZE=60M", "--after", "SIZE=30M", "--question", "peak")
    found = answer("verify", *sides, "--html=a.html", *command, cwd=tmp_path)
    assert found["saving"]["value"] == pytest.approx(30 << 20, rel=0.05)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Say what to compare"),
        (["--after=gone.patch"], "gone.patch: there is no such file"),
        (["--before=A=1", "--after=fixed.py"], "fixed.py: there is no such file"),
        (["--after=a.diff"], "a.diff: a patch goes on a package"),
        (["--before=six==1.16.0", "--after=a.diff"], "Save it again as `git diff`"),
        (["--after=bioconda::six"], "the only channel is conda-forge"),
        (["--after=LEAKLAB_ARM=1"], "starts with LEAKLAB_"),
        (["--after=A=1", "--question=peak", "--every=1"], "Leave out --every"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, flags, message):
    (tmp_path / "a.diff").write_text("<html>Not found</html>")
    done = in_process("verify", write_script(tmp_path, "def step(): pass"), *flags, cwd=tmp_path)
    assert (done.returncode, message in done.stderr) == (2, True)
