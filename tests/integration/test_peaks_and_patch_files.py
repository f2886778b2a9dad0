"""What flags and cases can both do: a patch file, and the question of the peak."""

import os

import pytest
from package_index import publish, write_wheel
from small_cases import answer, comparisons, leaklab, write_case, write_script

FIX = """\
diff --git a/src/leaky.py b/src/leaky.py
--- a/src/leaky.py
+++ b/src/leaky.py
@@ -1,3 +1,3 @@
 kept = []
 def work():
-    kept.append(bytes(5000))
+    bytes(5000)
diff --git a/tests/test_leaky.py b/tests/test_leaky.py
--- a/tests/test_leaky.py
+++ b/tests/test_leaky.py
@@ -1 +1 @@
-old
+new
"""
LEAKS, HIGH, LOW = "kept.append(bytes(5000))", "b'x' * (60 << 20)", "b'x' * (10 << 20)"


@pytest.mark.workflow
@pytest.mark.network
def test_new_keeps_a_patch_file_that_the_case_then_applies(tmp_path):
    wheel = write_wheel(tmp_path, "1.0", LEAKS)
    (tmp_path / "fix.patch").write_text(FIX)
    write_script(tmp_path, "import leaky\nstep = leaky.work")
    flags = ("--before", wheel, "--after", "fix.patch", "--steps", 200)
    assert leaklab("new", "repros/bug", "repro.py", *flags, cwd=tmp_path).returncode == 0
    (tmp_path / "fix.patch").unlink()
    assert "patches:\n    - fix.patch" in (tmp_path / "repros/bug/case.yaml").read_text()
    assert leaklab("run", "--repeats=1", cwd=tmp_path).returncode == 0
    found = comparisons(tmp_path)["bug"]
    assert (found["verdict"], found["evidence"]) == ("fixed", "patched")
    assert "kept.append" in (tmp_path / "reports/latest/cases/bug.quick.html").read_text()


@pytest.mark.workflow
@pytest.mark.network
def test_new_keeps_the_question_and_its_case_compares_peaks(tmp_path):
    write_script(tmp_path, "import os\nb'x' * (int(os.environ['MIB']) << 20)")
    flags = ("--before", "MIB=60", "--after", "MIB=10", "--question", "peak")
    assert leaklab("new", "repros/job", "repro.py", *flags, cwd=tmp_path).returncode == 0
    assert leaklab("run", cwd=tmp_path).returncode == 0
    found = comparisons(tmp_path)["job"]
    assert (found["question"], found["verdict"]) == ("peak", "reduced")
    saved = max(found["before"]["peak_bytes"]) - max(found["after"]["peak_bytes"])
    assert saved == pytest.approx(50 * 2**20, rel=0.1)


@pytest.mark.workflow
def test_a_patch_file_that_fits_no_package_gives_no_verdict(tmp_path):
    arms = {"before": {}, "after": {"patches": ["fix.patch"]}}
    scales = {"quick": {"steps": 24, "repeats": 1}}
    folder = write_case(tmp_path / "repros/bug", "def step(): pass", arms=arms, scales=scales)
    (folder / "fix.patch").write_text(FIX)
    done = leaklab("run", cwd=tmp_path)
    assert (done.returncode, comparisons(tmp_path)["bug"]["verdict"]) == (4, "error")
    assert "fix.patch: changes no file of the arm's packages" in done.stdout


@pytest.mark.slow
def test_bisect_finds_the_release_that_raised_the_peak(tmp_path):
    for version, body in {"1": LOW, "2": LOW, "3": HIGH}.items():
        publish(tmp_path / "index", version, body)
    write_script(tmp_path, "import leaky\nleaky.work()")
    variables = os.environ | {"UV_DEFAULT_INDEX": (tmp_path / "index").as_uri()}
    flags = ("--package", "leaky", "--from", "1", "--question", "peak", "--html", "peaks.html")
    found = answer("bisect", "repro.py", *flags, cwd=tmp_path, env=variables)
    assert (found["verdict"], found["found"], found["exit"]) == ("introduced", "3", 0)
    low, _, high = (point["levels"]["peak"] for point in found["points"])
    assert min(high) - max(low) == pytest.approx(50 * 2**20, rel=0.1)
    assert "Peak (MiB)" in (tmp_path / "peaks.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("question", ["peak", "retention"])
def test_bisect_finds_the_release_that_lowered_a_level(tmp_path, question):
    for version, size in {"1": HIGH, "2": LOW, "3": LOW}.items():
        publish(tmp_path / "index", version, f"kept[:] = [{size}]")
    write_script(tmp_path, "import leaky\nstep = leaky.work")
    variables = os.environ | {"UV_DEFAULT_INDEX": (tmp_path / "index").as_uri()}
    flags = ("--package", "leaky", "--from", "1", "--question", question, "--html", "levels.html")
    found = answer("bisect", "repro.py", *flags, cwd=tmp_path, env=variables)
    assert (found["verdict"], found["found"], found["exit"]) == ("reduced", "2", 0)
    page = (tmp_path / "levels.html").read_text()
    assert "Reduced in leaky 2" in page and f"changes the {question} in" in page
    assert "95% interval" not in page
