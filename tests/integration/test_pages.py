"""The pages, from file:// in headless Chromium."""

import sys
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from accessibility import serious_violations
from playwright.sync_api import expect
from small_cases import HOSTILE, comparisons, leaklab, write_case, write_script

SHOWS_A_LONE_ARM = """chart => {
    const key = chart.closest("[data-of]")?.dataset.of;
    const part = chart.closest(".measured") ?? document.querySelector(`[data-of="${key}"]`);
    return /Only \\S+ (was run|has a curve)/.test(part.innerText);
}"""


@pytest.fixture
def root(request):
    if request.param == "small":
        return request.getfixturevalue("small_report").root
    return request.getfixturevalue("published")


@pytest.mark.parametrize(
    ("root", "pages", "width", "scheme"),
    [
        ("small", "*.*", 1280, "light"),
        ("small", "*.*", 360, "dark"),
        # The five default cases have the fullest pages.
        ("published", "*.faithful", 1280, "light"),
        pytest.param("published", "*.quick", 1280, "light", marks=pytest.mark.weekly),
        pytest.param("published", "*.*", 390, "dark", marks=pytest.mark.weekly),
    ],
    indirect=["root"],
)
def test_every_page_draws_fits_and_links(visit, root, pages, width, scheme):
    for path in [root / "index.html", *root.glob(f"cases/{pages}.html")]:
        page = visit(path, width, scheme)
        charts = page.locator(".chart, figure").all()
        assert charts, path
        for chart in charts:
            lines = chart.locator(".mark-line path").count()
            assert lines >= (1 if chart.evaluate(SHOWS_A_LONE_ARM) else 2), path
        page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
        if "published" in root.name:
            assert serious_violations(page) == [], path
        paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (paper == "rgb(255, 255, 255)") == (scheme == "light")
        for link in map(urlparse, page.evaluate("[...document.links].map(link => link.href)")):
            assert link.scheme != "file" or Path(unquote(link.path)).exists()
        page.close()


def test_a_chart_has_a_choice_of_counter_and_hover_values(visit, small_report):
    page = visit(small_report.root / "cases/reduced.quick.html")
    chart = page.locator(".chart.steps")
    expect(chart).to_contain_text("Live heap (MiB)")
    expect(chart.locator(".mark-area path")).to_have_count(2)
    chart.hover()
    expect(chart.locator(".tip")).to_contain_text("MiB")
    page.get_by_label("Counter").select_option("descriptors")
    expect(chart).to_contain_text("Open descriptors (count)")
    page.get_by_role("checkbox", name="before").uncheck()
    expect(chart.locator(".mark-line path")).to_have_count(1)


def test_the_pages_say_where_growth_is_allocated_and_what_is_held(visit, published):
    cases = published / "cases"
    traces = visit(cases / "tvm-rebuild-leak.faithful.html").locator("#traces-llvm")
    expect(traces).to_contain_text("Not traced at this scale")
    link = traces.get_by_role("link", name="where it grows at the quick scale").nth(1)
    page = visit(cases / link.get_attribute("href").partition("#")[0])
    _, after, no_cse, _ = page.locator(".flames").all()
    assert after.get_by_role("button", name="CommonSubexpressionEliminator").count()
    assert not no_cse.get_by_role("button", name="CommonSubexpr").count()
    page = visit(cases / "torch-jit-trace-leak.faithful.html")
    expect(page.locator(".holders").first).to_contain_text("QualnameWrapper")
    expect(page.locator(".changes").first).to_contain_text("removed")
    flames = page.locator(".flames").first
    widest = flames.locator("button").first.bounding_box()["width"]
    assert widest == pytest.approx(flames.bounding_box()["width"], rel=0.02)


@pytest.mark.network
def test_an_explanation_shows_the_scripts_text_as_text(visit, tmp_path):
    source = f"kept = []\ndef step():\n    kept.append(bytes(5000))  # {HOSTILE}"
    words = (write_script(tmp_path, source), "--steps", 200, "--html", "report.html")
    assert leaklab("explain", *words, cwd=tmp_path).returncode == 1
    page = visit(tmp_path / "report.html", 360)
    expect(page.locator(".sites")).to_contain_text("<img src=x")
    expect(page.locator(".flames button")).to_have_text("step (repro.py:3)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_programs_own_counter_is_charted_beside_its_memory(visit, published):
    page = visit(published / "cases/gotch-goroutine-leak.faithful.html")
    patched = page.locator(".comparison", has_text="Only after has this edit to ts/tensor.go")
    expect(patched.locator("pre .gi")).to_have_text("+\tlock.Lock()")
    warnings = patched.locator(".chart.own").first
    expect(warnings).to_contain_text("Double-free warnings (count)")
    expect(warnings.locator(".mark-line path")).to_have_count(3)
    patched.get_by_role("checkbox", name="before").uncheck()
    expect(warnings.locator(".mark-line path")).to_have_count(2)


def test_a_page_shows_an_arms_patch_and_folds_a_long_list_of_packages(visit, published):
    page = visit(published / "cases/tvm-rebuild-leak.faithful.html")
    fix, _, ours, upgrade, on_cuda, *_ = page.locator(".comparison").all()
    expect(on_cuda).to_contain_text("Curves on cuda")
    expect(fix.locator(".arms tbody tr")).to_have_count(4)
    expect(on_cuda.locator(".arms tbody tr")).to_have_count(2)
    expect(page.locator(".more")).to_contain_text("Only before has this edit to src/runtime/")
    expect(ours).to_contain_text("Our own patch")
    expect(ours).to_contain_text("Only after has the patch cse-cache.patch")
    package = upgrade.get_by_text("apache-tvm", exact=True)
    expect(package).to_be_hidden()
    upgrade.get_by_text("packages differ").click()
    expect(package).to_be_visible()


def test_a_case_page_has_what_a_reader_needs(visit, small_report):
    text = visit(small_report.root / "cases/fixed-leak.quick.html").inner_text("main")
    for part in ("LEAK\t100000\t0", "Growth\t97.7 KiB\t97.7 KiB", "def step():", "No back end."):
        assert part in text
    assert "leaklab run 'path/to/Fixed leak' --target llvm --scale quick" in text


@pytest.mark.workflow
@pytest.mark.weekly
def test_an_arm_that_is_off_has_a_reason_and_no_curve(visit, tmp_path):
    leaking, clean = ({"variables": {"LEAK": size}} for size in (100_000, 0))
    write_case(
        tmp_path / "repros/case",
        extras={"big": HOSTILE},
        arms={"before": leaking, "after": clean}
        | {name: clean | {"extra": "big"} for name in ("patched", "control")},
        comparisons={
            "fix": {"evidence": "script"},
            "patch": {"evidence": "patched", "after": "patched"},
        },
        scales={"quick": {"steps": 24, "repeats": 1}},
        reported=[{"label": "Level", "value": "1MiB", "arm": "patched", "step": 1}],
    )
    assert leaklab("run", cwd=tmp_path).returncode == 0
    overview = visit(tmp_path / "reports/latest/index.html")
    expect(overview.locator("figure")).to_have_count(1)
    expect(overview.locator(".absent")).to_contain_text(f"patched needs --extra big. {HOSTILE}")
    expect(overview.locator("main")).to_contain_text("2 runs, the last on")
    page = visit(tmp_path / "reports/latest/cases/case.quick.html")
    expect(page.locator(".comparison")).to_have_count(1)
    expect(page.get_by_role("checkbox")).to_have_count(2)
    expect(page.locator(".arms")).to_contain_text("Not run. The arm control needs --extra big.")
    expect(page.locator("summary", has_text=" runs")).to_have_text("2 runs")
    assert "Level\t1 MiB\tnot run" in page.inner_text("main")


@pytest.mark.network
@pytest.mark.workflow
@pytest.mark.weekly
def test_an_arm_is_shown_though_its_partners_environment_is_off(visit, tmp_path):
    here = {"interpreter": sys.executable}
    write_case(
        tmp_path / "repros/case",
        extras={"big": "It is large."},
        environments={"old": here, "new": here | {"extra": "big"}},
        arms={
            "before": {"environment": "old", "variables": {"LEAK": 100_000}},
            "after": {"environment": "new", "variables": {"LEAK": 0}},
        },
        scales={"quick": {"steps": 24, "repeats": 1}},
    )
    assert leaklab("run", cwd=tmp_path).returncode == 0
    entry = comparisons(tmp_path)["case"]
    assert (entry["verdict"], entry["before"]["verdict"]) == ("not-run", "leak")
    assert entry["reason"] == (
        "Only before was run: it leaks 97.7 KiB per step, all of it lost. "
        "The environment new needs --extra big. It is large."
    )
    expect(visit(tmp_path / "reports/latest/index.html").locator("figure")).to_have_count(1)
    page = visit(tmp_path / "reports/latest/cases/case.quick.html")
    expect(page.locator(".comparison[data-drawn]")).to_have_count(1)
    expect(page.locator(".comparison")).to_contain_text("Only before has a curve.")
    for words in ("What differs", "Untick"):
        expect(page.locator("main")).not_to_contain_text(words)


@pytest.mark.workflow
@pytest.mark.weekly
def test_merged_cells_of_two_revisions_each_show_their_own_notes_and_code(visit, tmp_path):
    for target in ("llvm", "cuda"):
        write_case(
            tmp_path / target / "repros/case",
            f"def step(): return 'code of {target}'",
            notes=["A shared note.", f"A note of {target}."],
            targets={"llvm": None, "cuda": {"without_gpu": ["before", "after"]}},
            scales={"quick": {"steps": 8, "repeats": 1}},
        )
        assert leaklab("run", "--target", target, cwd=tmp_path / target).returncode == 0
    reports = ("llvm/reports/latest", "cuda/reports/latest")
    assert leaklab("report", *reports, cwd=tmp_path).returncode == 0
    page = visit(tmp_path / "reports/latest/cases/case.quick.html")
    notes = ["A shared note.", "A note of llvm.", "A note of cuda."]
    expect(page.locator("ul.notes li")).to_have_text(notes)
    for target, name in {"llvm": "CPU", "cuda": "cuda"}.items():
        source = page.locator("details", has_text=f"repro.py, as run on {name}")
        expect(source).to_contain_text(f"code of {target}")


@pytest.mark.workflow
def test_a_card_has_upstreams_fix_and_each_page_says_what_the_other_scale_found(visit, tmp_path):
    write_case(
        tmp_path / "repros/case",
        tags=["default"],
        comparisons={
            "avoid": {"evidence": "workaround", "description": "Avoiding it"},
            "fix": {"evidence": "script", "description": HOSTILE},
        },
        scales={
            "quick": {"steps": 3, "repeats": 1, "description": "Three steps."},
            "faithful": {"steps": 24, "repeats": 1},
        },
    )
    for scale in ("quick", "faithful"):
        flags = ("--scale", scale, "--target", "llvm", "--target", "cuda")
        assert leaklab("run", *flags, cwd=tmp_path).returncode == 0
    assert leaklab("report", cwd=tmp_path).returncode == 0
    overview = visit(tmp_path / "reports/latest/index.html")
    expect(overview.locator(".card")).to_contain_text(HOSTILE)
    expect(overview.locator(".card .badge")).to_have_text("fixed")
    expect(overview.locator(".overview tbody tr")).to_contain_text("Avoiding it")
    expect(overview.locator("main")).not_to_contain_text("cuda")
    page = visit(tmp_path / "reports/latest/cases/case.faithful.html")
    expect(page.locator(".other-scale").first).to_contain_text(
        "The quick scale says inconclusive, of another workload: Three steps."
    )
    expect(page.locator("main")).not_to_contain_text("cuda")


def test_users_text_stays_text(visit, small_report):
    for name in ("index.html", "cases/fixed-leak.quick.html"):
        page = visit(small_report.root / name)
        assert small_report.text in page.inner_text("main")
        assert page.locator("img").count() == 0
    log = visit(small_report.root / "cases/raises.quick.html").locator(".failure").first
    expect(log).to_contain_text("ValueError: <b>no</b>")


@pytest.mark.network
@pytest.mark.parametrize("command", ["check", "verify"])
def test_a_check_or_a_verification_is_one_file(visit, tmp_path, command):
    source = f"""
        import os
        kept = []  # {HOSTILE}
        def step(): os.environ["LEAKLAB_ARM"] == "after" or kept.append(bytes(1 << 20))
    """
    flags = ["--html", "page.html", "--memory", "300MiB", "--budget", 4]
    if command == "verify":
        flags += ["--before", "six==1.15.0", "--after", "six==1.16.0"]
    leaklab(command, write_script(tmp_path, source), *flags, cwd=tmp_path)
    assert str(tmp_path) not in (tmp_path / "page.html").read_text()
    page = visit(tmp_path / "page.html", 360, "dark")
    expect(page.locator(".badge")).to_have_text("leak" if command == "check" else "fixed")
    expect(page.locator(".chart.steps .mark-line path")).to_have_count(1 + (command == "verify"))
    assert HOSTILE in page.inner_text("main")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert ("six\t1.15.0\t1.16.0" in page.inner_text("main")) == (command == "verify")
