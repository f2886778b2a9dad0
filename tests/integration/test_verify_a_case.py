"""`leaklab verify CASE` tries a user's fix in the case's own environment."""

import difflib
import json
import os
import shutil
import sys

import pytest
from package_index import write_wheel
from small_cases import ROOT, answer, in_process, leaklab, make_unique, write_case

from leaklab.environments.build import interpreter_for
from leaklab.environments.lockfile import read_lock
from leaklab.experiment.cases.folder import load_folder

LEAKY = "kept = []\ndef work():\n    kept.append(bytes(5000))\n"
ONE_RUN = {"quick": {"steps": 24, "repeats": 1}}


def diff(name, old, new):
    lines = (text.splitlines(keepends=True) for text in (old, new))
    return "".join(difflib.unified_diff(*lines, f"a/{name}", f"b/{name}"))


def small_case(tmp_path, **keys):
    """Before leaks 100 kB in a step, and upstream's fix leaves 10 kB."""
    folder = write_case(tmp_path / "repros/bug", after=10_000, scales=ONE_RUN, **keys)
    make_unique(folder)
    return folder


def runs_made(tmp_path, *arguments):
    log = tmp_path / "runs.log"
    log.write_text("")
    variables = os.environ | {"LEAKLAB_RUN_LOG": str(log)}
    found = answer("verify", *arguments, cwd=tmp_path, env=variables)
    return found, sorted(json.loads(line)["arm"] for line in log.read_text().splitlines())


@pytest.mark.parametrize(
    ("leak", "verdict", "standing", "code"),
    [(0, "fixed", "better", 0), (10_000, "reduced", "same", 1), (50_000, "reduced", "worse", 1)],
)
def test_a_fix_is_held_against_upstreams(tmp_path, leak, verdict, standing, code):
    small_case(tmp_path)
    found = answer("verify", "bug", "--after", f"LEAK={leak}", cwd=tmp_path)
    assert (found["verdict"], found["upstream"], found["exit"]) == (
        verdict,
        {"llvm": standing},
        code,
    )
    assert [entry["name"] for entry in found["comparisons"]] == ["your-fix", "upstream-fix"]


def test_a_fix_that_changes_the_output_is_worse_however_much_it_saves(tmp_path):
    small_case(tmp_path)
    (tmp_path / "repro.py").write_text("def step(): return 'other'")
    found = answer("verify", "bug", "--after", "repro.py", cwd=tmp_path)
    assert (found["verdict"], found["upstream"]) == ("breaks-behaviour", {"llvm": "worse"})


def test_the_changed_arm_is_still_its_own_arm_to_the_program(tmp_path):
    source = """
        import ctypes, os
        libc, leaks = ctypes.CDLL(None), os.environ["LEAKLAB_ARM"] == "before"
        def step():
            leaks and libc.malloc(9000)
    """
    write_case(tmp_path / "repros/bug", source, scales=ONE_RUN)
    assert answer("verify", "bug", "--after", "IDLE=1", cwd=tmp_path)["verdict"] == "not-fixed"


def test_a_fix_on_top_of_upstreams_is_compared_with_that_alone(tmp_path):
    small_case(tmp_path)
    found, made = runs_made(tmp_path, "bug", "--before", "after", "--after", "LEAK=0")
    assert (found["verdict"], found["upstream"]) == ("fixed", {"llvm": "better"})
    assert made == ["after", "yours"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["bug", "--before", "befor", "--after", "A=1"], "no such arm; did you mean 'before'?"),
        (["bug", "--after", "stranger"], "--after stranger: bug has no such arm"),
        (["bugs", "--after", "A=1"], "did you mean 'bug'?"),
        (["bug"], "Name your fix with --after"),
        (["bug", "--after", "before"], "is the same as the before arm"),
        (["bug", "--after", "gone.patch"], "gone.patch: there is no such file"),
        (["bug", "--after", "prose.patch"], "prose.patch: cannot be applied"),
        (["bug", "--after", "A=1", "--steps", "5"], "--steps is for a script"),
        (["bug", "--after", "A=1", "--scale", "faithful"], "has no faithful scale"),
        (["bug", "--after", "six==1.16.0"], "installs nothing into one"),
        (["repros/bug/repro.py", "--after", "A=1", "--target", "llvm"], "--target is for a case"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, flags, cause):
    small_case(tmp_path)
    (tmp_path / "prose.patch").write_text("Please free it.\n")
    done = in_process("verify", *flags, cwd=tmp_path)
    assert done.returncode == 2 and cause in done.stderr


@pytest.fixture(scope="module")
def wheel_case(tmp_path_factory):
    """A project whose case has a leaking wheel, which upstream's patch mends, and a report."""
    project = tmp_path_factory.mktemp("wheel")
    arms = {"before": {}, "after": {"patches": ["theirs.patch"]}, "control": {}}
    wheel = write_wheel(project / "repros/bug/wheels", "1.0", "kept.append(bytes(5000))")
    folder = write_case(
        project / "repros/bug",
        "import leaky\nstep = leaky.work",
        arms=arms,
        environments={"small": {"python": "3.12", "wheels": [wheel.name]}},
        scales={"quick": {"steps": 200, "repeats": 1}},
    )
    make_unique(folder)
    fix = diff("src/leaky.py", LEAKY, LEAKY.replace("kept.append", "len"))
    (folder / "theirs.patch").write_text(fix)
    (project / "theirs.patch").write_text(fix.replace("len(", "id("))
    assert leaklab("lock", "bug", cwd=project).returncode == 0
    assert leaklab("run", cwd=project).returncode == 0
    return project


@pytest.mark.network
def test_only_the_new_arm_is_run_and_only_once(wheel_case):
    before = {path: path.read_bytes() for path in wheel_case.glob("re*/**/*.json")}
    found, made = runs_made(wheel_case, "bug", "--after", "theirs.patch", "--markdown", "pr.md")
    assert (found["verdict"], found["upstream"], made) == ("fixed", {"llvm": "same"}, ["yours"])
    comment = (wheel_case / "pr.md").read_text()
    assert comment.startswith("### leaklab: fixed (bug)") and "the same as upstream" in comment
    assert "█" in comment and str(wheel_case) not in comment
    assert runs_made(wheel_case, "bug", "--after", "theirs.patch")[1] == []
    assert len(runs_made(wheel_case, "bug", "--after", "theirs.patch", "--force")[1]) == 3
    assert before == {path: path.read_bytes() for path in wheel_case.glob("re*/**/*.json")}


@pytest.mark.network
def test_a_patch_that_does_not_apply_is_refused_before_any_run(wheel_case):
    (wheel_case / "old.patch").write_text(diff("leaky.py", "gone = 1\n", "gone = 2\n"))
    found, made = runs_made(wheel_case, "bug", "--after", "old.patch", "--force")
    assert (found["verdict"], found["exit"], made) == ("error", 2, [])
    assert "old.patch: cannot be applied" in found["reason"]


@pytest.mark.network
def test_a_wheel_replaces_the_locked_one_and_the_patches_that_were_for_it(wheel_case, visit):
    wheel = write_wheel(wheel_case / "dist", "1.1", "return")
    flags = ("--after", "after", "--after", wheel, "--html", "page.html")
    found = answer("verify", "bug", *flags, cwd=wheel_case)
    assert (found["verdict"], found["upstream"]) == ("fixed", {"llvm": "same"})
    text = visit(wheel_case / "page.html").inner_text("main")
    assert "leaky 1.1" in text and "the same as upstream's fix" in text


@pytest.mark.network
def test_a_release_goes_on_top_of_the_lock_and_moves_nothing_else(tmp_path):
    shutil.copytree(ROOT / "repros/ujson-big-integers", tmp_path / "bug")
    make_unique(tmp_path / "bug")
    flags = ("--after", "ujson==5.12.0", "--repeats=1", "--html", "page.html")
    assert answer("verify", "./bug", *flags, cwd=tmp_path)["verdict"] == "fixed"
    page = (tmp_path / "page.html").read_text()
    changes = page.partition("What differs between")[2].partition("</table>")[0]
    assert changes.count("<tr>") == 2 and "5.12.0" in changes


@pytest.mark.network
def test_a_patch_works_on_a_package_from_conda_forge(tmp_path):
    old = "def get_unbound_function(unbound):\n        return unbound\n"
    context = ("if PY3:\n    ", "\n    create_bound_method = types.MethodType\n")
    new = old.replace("return unbound", "return globals().setdefault('kept', []).append(unbound)")
    (tmp_path / "leak.patch").write_text(diff("six.py", old.join(context), new.join(context)))
    (tmp_path / "repro.py").write_text(
        "import six\ndef step(): six.get_unbound_function(bytes(999))"
    )
    flags = ("--before", "conda-forge::six=1.16.0", "--after", "leak.patch", "--steps=300")
    assert answer("verify", "repro.py", *flags, cwd=tmp_path)["verdict"] == "regressed"


def tvm_patch(folder, file, find, replace):
    case = load_folder(ROOT / "repros/tvm-rebuild-leak")
    prefix = interpreter_for(read_lock(case, "tvm"), case.path).parents[1]
    old = (prefix / "lib/python3.11/site-packages/tvm" / file).read_text()
    assert find in old
    (folder / "my.patch").write_text(diff(file, old, old.replace(find, replace, 1)))
    return ("tvm-rebuild-leak", "--target=llvm", "--before", "after", "--after", "my.patch")


@pytest.mark.workflow
def test_a_cpp_patch_to_tvm_is_compared_with_the_same_build_unpatched(tmp_path):
    start = "void GraphExecutor::Run() {\n"
    leak = '  asm volatile("" : : "r"(new char[500000]{1}) : "memory");\n'
    flags = tvm_patch(tmp_path, "src/runtime/graph_executor/graph_executor.cc", start, start + leak)
    found = answer("verify", *flags, cwd=tmp_path)
    (entry,) = found["comparisons"]
    assert (found["verdict"], entry["before"]["arm"]) == ("regressed", "after-rebuilt")
    added = entry["after"]["rate"]["per_step"] - entry["before"]["rate"]["per_step"]
    assert added == pytest.approx(500_000, rel=0.03)


@pytest.mark.workflow
@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("src/tir/transforms/common_subexpr_elim.cc", "it needs tvm/tir/expr.h"),
        ("src/runtime/opencl/opencl_module.cc", "the wheel was built without it"),
    ],
)
def test_a_cpp_file_that_cannot_be_replaced_says_why_and_what_to_do(tmp_path, file, cause):
    flags = tvm_patch(tmp_path, file, "namespace tvm {\n", "namespace tvm {  // changed\n")
    found = answer("verify", *flags, cwd=tmp_path)
    assert found["exit"] == 2
    assert cause in found["reason"] and "--after PATCHED_VENV" in found["reason"]


def test_an_interpreter_is_taken_as_it_is(tmp_path):
    small_case(tmp_path)
    found = answer("verify", "bug", "--after", sys.executable, cwd=tmp_path)
    assert found["verdict"] == "not-fixed" and "is not locked" in found["reason"]
