import fcntl
import os
import pickle
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright
from small_cases import HOSTILE, ROOT, leaklab, make_unique, write_case

NO_BROWSER = "needs Chromium: apt install chromium, or .venv/bin/playwright install chromium"
TWO_COPIES = """
    import os

    def step():
        weights, copy = b"w" * (20 << 20), b"c" * (20 << 20)
        yield "</script>loaded"
        if os.environ["LEAK"] == "0":
            del copy
        yield "idle"
        return len(weights)
"""
PILES_UP = """
    import os

    kept = []

    def step():
        if os.environ["LEAK"] == "0":
            kept.clear()
        kept.append(b"x" * (30 << 20))
"""
FAILS = """
    import ctypes, os, time

    def step():
        print("last words")
        {}
"""


def made_once(tmp_path_factory, name, make):
    """Return a folder that `make` has filled, and what it returned, once for all workers."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    folder, returned = base / name, base / f"{name}.pickle"
    with (base / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not returned.exists():
            folder.mkdir(exist_ok=True)
            returned.write_bytes(pickle.dumps(make(folder)))
    return folder, pickle.loads(returned.read_bytes())


@pytest.fixture(scope="session")
def small_report(tmp_path_factory):
    """One real run of the workflow, on a small case of every kind."""
    project, done = made_once(tmp_path_factory, "it's a $project", run_small_cases)
    root = project / "reports/latest"
    return SimpleNamespace(project=project, root=root, done=done, text=HOSTILE)


def run_small_cases(project):
    repros = project / "repros"
    comparison = {"fix": {"evidence": "script", "expected": "not-fixed", "description": HOSTILE}}
    write_case(
        repros / "Fixed leak",
        title=HOSTILE,
        notes=[HOSTILE],
        comparisons=comparison,
        targets={
            "cpu": {"variables": {"API_TOKEN": "hunter2"}},
            "cuda": {"not_run": "No back end."},
        },
        reported=[
            {
                "label": "Growth",
                "value": "100kB",
                "arm": "before",
                "counter": "heap_bytes",
                "since_step": 4,
                "step": 24,
            }
        ],
    )
    write_case(repros / "reduced", after=25_000, comparisons={"fix": {"evidence": "emulated"}})
    write_case(repros / "changed", "import os\ndef step(): return os.environ['LEAK']")
    scales = {"quick": {"steps": 1, "repeats": 2, "allowance": "30MiB"}}
    write_case(repros / "held", TWO_COPIES, question="retention", phase="idle", scales=scales)
    arms = {"before": {"variables": {"LEAK": 1}}, "after": {"variables": {"LEAK": 0}}}
    write_case(
        repros / "budget",
        PILES_UP,
        question="budget",
        arms=arms | {"alone": {"steps": 1, "variables": {"LEAK": 0}}},
        budget={"reference": "alone", "factor": 1.3},
        scales={"quick": {"steps": 4, "repeats": 1}},
    )
    for name, fault in {
        "raises": "raise ValueError('<b>no</b>')",
        "segfaults": "ctypes.string_at(0)",
        "hangs": "time.sleep(60)",
        "hungry": "kept = b'x' * (200 << 20); time.sleep(60)",
    }.items():
        limits = {"memory": "100MiB", "time": "3s" if name == "hangs" else "60s"}
        scales = {"quick": {"steps": 9, "repeats": 1}}
        write_case(repros / name, FAILS.format(fault), limits=limits, scales=scales)
    return leaklab("run", cwd=project)


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    """The site, made from the results that the repository keeps."""

    def render(site):
        return leaklab("report", ROOT / "reports/published", "--output", site, cwd=site).returncode

    site, code = made_once(tmp_path_factory, "published", render)
    assert code == 0
    return site


@pytest.fixture(scope="session")
def locked_case(tmp_path_factory):
    """Copies a case whose environment has been solved against the real registries."""

    def lock(folder):
        write_case(folder, environments={"small": {"python": "3.12", "pip": ["six==1.16.0"]}})
        make_unique(folder)
        script = folder / "repro.py"
        check = "import six, sys\nassert (six.__version__, sys.version_info[1]) == ('1.16.0', 12)\n"
        script.write_text(check + script.read_text())
        assert leaklab("lock", folder, cwd=folder.parent).returncode == 0

    folder, _ = made_once(tmp_path_factory, "locked", lock)
    return lambda to: shutil.copytree(folder, to)


@pytest.fixture
def unshare():
    """The words that start a command in new namespaces of these kinds."""

    def words(*kinds):
        command = [shutil.which("unshare"), "--map-root-user", *kinds]
        if not command[0] or subprocess.run([*command, "true"]).returncode:
            pytest.skip("this machine gives a user no namespaces")
        return command

    return words


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        names = (
            "chromium",
            "chromium-browser",
            "google-chrome",
            playwright.chromium.executable_path,
        )
        path = next(filter(None, map(shutil.which, names)), None)
        if path is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(NO_BROWSER)
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Opens a page. Any error, and any request for something else, fails the test."""
    problems = []

    def visit(path, width=1280, scheme="light", **options):
        viewport = {"width": width, "height": 800}
        page = browser.new_page(viewport=viewport, color_scheme=scheme, **options)
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on(
            "console", lambda message: message.type == "error" and problems.append(message.text)
        )

        def check(sent):
            is_own = sent.is_navigation_request() or sent.url.endswith("/leaklab-charts.js")
            if not (is_own and sent.url.startswith("file:")):
                problems.append(sent.url)

        page.on("request", check)
        page.goto(path.as_uri())
        expect(page.locator(".comparison:has(.chart):not([data-drawn])")).to_have_count(
            0, timeout=60_000
        )
        return page

    yield visit
    for context in browser.contexts:
        context.close()
    assert problems == []
