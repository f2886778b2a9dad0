"""`leaklab compare` ranks many arms, and so can a case."""

import json
import os

import pytest
from package_index import publish
from small_cases import HOSTILE, answer, in_process, leaklab, write_case, write_script

MIB = 2**20
WORK = """
    import ctypes, os, time

    def setting(name):
        return int(os.environ.get(name, 0))

    libc, held = ctypes.CDLL(None), b"h" * (setting("HELD") << 20)

    def step():
        if setting("CRASH"):
            ctypes.string_at(0)
        if setting("LEAK"):
            libc.malloc(setting("LEAK"))
        len(b"s" * (setting("SPIKE") << 20))
        time.sleep(setting("SLEEP") / 1000)
        return setting("RESULT")
"""
QUICKLY = ("--steps=24", "--repeats=3")


def arms_of(found):
    return {arm["arm"]: arm for arm in found["arms"]}


@pytest.mark.slow
def test_each_figure_finds_its_own_worst_arm(tmp_path):
    words = ("SPIKE=60", "default", "HELD=30", "LEAK=5000", "SLEEP=60", "RESULT=1")
    flags = [flag for word in words for flag in ("--arm", word)]
    found = answer("compare", write_script(tmp_path, WORK), *flags, *QUICKLY, cwd=tmp_path)
    arms = arms_of(found)
    assert (found["exit"], [*arms][-2:]) == (0, ["HELD=30", "SPIKE=60"])
    assert [arm["peak"]["rank"] for arm in arms.values()] == [1, 1, 1, 1, 5, 6]
    assert [arm["peak"]["tied"] for arm in arms.values()] == [True] * 4 + [False] * 2
    held = arms["HELD=30"]["steady"]["value"] - arms["default"]["steady"]["value"]
    assert held == pytest.approx(30 * MIB, rel=0.05)
    assert [name for name, arm in arms.items() if arm["growth"]["value"]] == ["LEAK=5000"]
    assert arms["LEAK=5000"]["growth"]["value"] == pytest.approx(5000, rel=0.02)
    assert arms["SLEEP=60"]["time"]["value"] >= 0.06 > arms["default"]["time"]["value"]
    assert [name for name, arm in arms.items() if arm["outputs"] == "different"] == ["RESULT=1"]


def test_arms_that_fail_leave_the_others_ranked(tmp_path, visit):
    arms = ("--arm", "CRASH=1", "--arm", "HELD=30", "--arm", "LD_PRELOAD=libnone.so")
    arms += ("--arm", f"{HOSTILE}:", "HELD=1")
    files = ("--html", "page.html", "--markdown", "pr.md")
    done = leaklab("compare", write_script(tmp_path, WORK), *arms, *QUICKLY, *files, cwd=tmp_path)
    assert done.returncode == 4
    assert "CRASH=1 was ended by signal 11" in done.stdout
    assert "could not load libnone.so" in done.stdout
    assert done.stdout.splitlines()[-1] == f"Lowest peak: {HOSTILE}."
    assert "\\</script\\>\\<img" in (tmp_path / "pr.md").read_text()
    for width in (1280, 375):
        page = visit(tmp_path / "page.html", width)
        assert page.locator(".ranking tbody tr").count() == 2
        assert page.locator(".chart.steps .mark-line path").count() == 2
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert "owned" not in page.title()


@pytest.mark.slow
def test_releases_become_arms_and_a_script_with_no_steps_runs_whole(tmp_path):
    for version, size in {"1.0": 1, "1.1": 50, "1.2": 10, "1.3": 30, "2.0": 1}.items():
        publish(tmp_path / "index", version, f"b'x' * ({size} << 20)")
    write_script(tmp_path, "import leaky\nleaky.work()")
    variables = os.environ | {"UV_DEFAULT_INDEX": (tmp_path / "index").as_uri()}
    flags = ("--releases", "leaky:1.1..1.3", "--arm", "leaky==9", "--repeats=3")
    found = answer("compare", "repro.py", *flags, cwd=tmp_path, env=variables)
    assert [*arms_of(found)] == ["leaky==1.2", "leaky==1.3", "leaky==1.1", "leaky==9"]
    first, *_, missing = found["arms"]
    assert (first["growth"], first["steady"]) == (None, None) and first["time"]["value"] > 0
    assert (missing["problem"], found["exit"]) == ("cannot be installed", 4)


@pytest.mark.network
def test_an_allocator_that_leaves_malloc_alone_is_not_ranked(tmp_path):
    flags = ("--with", "conda-forge::mimalloc=3.4.1", "--with", "conda-forge::jemalloc")
    flags += ("--arm", "LD_PRELOAD=libjemalloc.so", "--arm", "LD_PRELOAD=libmimalloc.so")
    source = "def step(): return 'jemalloc' in open('/proc/self/maps').read() or 1 / 0"
    found = answer("compare", write_script(tmp_path, source), *flags, *QUICKLY, cwd=tmp_path)
    problems = [arm["problem"] for arm in found["arms"]]
    assert problems == [None, "preloads libmimalloc.so, which does not replace malloc"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--arm", "A=1"], "compare takes 2 to 50 arms, and has 1"),
        ([f"--arm=A={n}" for n in range(51)], "compare takes 2 to 50 arms, and has 51"),
        (["--arm", "A=1", "--arm", "A=1"], "that name is taken"),
        (["--arm", "A=1", "--arm", "gone.patch"], "--arm gone.patch: there is no such file"),
        (["--arm", "A=1 A=2", "--arm", "B=1"], "gives A two values"),
        (["--releases", "numpy"], "write a package and a range"),
        (["--arm", "A=1", "--arm", "A=2", "--repeats=1"], "give 2 to 100"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, flags, cause):
    done = in_process("compare", write_script(tmp_path, WORK), *flags, cwd=tmp_path)
    assert done.returncode == 2 and cause in done.stderr


@pytest.mark.workflow
def test_a_case_holds_a_ranking(tmp_path, visit):
    arms = {
        name: {"variables": {"HELD": size}} for name, size in zip("abc", (40, 1, 20), strict=True)
    }
    write_case(
        tmp_path / "repros/ranked",
        WORK,
        question="peak",
        arms=arms,
        comparisons={"fix": {"before": "a", "after": "b", "evidence": "workaround"}},
        ranking={"arms": ["a", "b", "c"]},
        scales={"quick": {"steps": 24, "repeats": 3}},
    )
    assert "ranked llvm, by peak: 1 b, 2 c, 3 a" in leaklab("run", cwd=tmp_path).stdout
    report = tmp_path / "reports/latest"
    (ranking,) = json.loads((report / "summary.json").read_text())["rankings"]
    assert [*arms_of(ranking)] == ["b", "c", "a"]
    assert "Lowest peak: b." in (report / "summary.md").read_text()
    page = visit(report / "cases/ranked.quick.html")
    assert page.locator(".ranking tbody th").all_inner_texts()[0].strip() == "b"
