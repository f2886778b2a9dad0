import os
import subprocess

import pytest
from package_index import publish
from small_cases import answer, in_process, leaklab, write_package, write_script

LEAKS, CLEAN = "kept.append(bytes(5000))", "pass"
SCRIPT = "import leaky\nstep = leaky.work"


@pytest.fixture
def index(tmp_path):
    """A package index in a folder. Its `bisect` searches the package leaky there."""

    class Index:
        def __init__(self):
            self.variables = os.environ | {
                "UV_DEFAULT_INDEX": (tmp_path / "index").as_uri(),
                "LEAKLAB_CACHE": str(tmp_path / "cache"),
            }

        def add(self, version, body=CLEAN, **keys):
            publish(tmp_path / "index", version, body, **keys)

        def bisect(self, *flags, call=answer, package="leaky"):
            words = ("bisect", "repro.py", "--steps", 200, "--package", package, *flags)
            return call(*words, cwd=tmp_path, env=self.variables)

    write_script(tmp_path, SCRIPT)
    return Index()


@pytest.mark.slow
def test_the_fixing_release_is_found_past_what_is_left_out_and_found_again_for_free(index):
    for minor in range(12):
        index.add(f"1.{minor}", LEAKS if minor < 10 else CLEAN)
    index.add("1.9.1", attributes='data-yanked=""')
    index.add("1.9.2", attributes='data-requires-python="&gt;=4"')
    index.add("1.10rc1")
    found = index.bisect("--from", "v1.0")
    assert (found["verdict"], found["found"], found["exit"]) == ("fixed", "1.10", 0)
    assert (found["candidates"], found["range"]) == (12, ["1.9", "1.10"])
    assert found["measurements"] <= 6
    assert found["left_out"] == {
        "1.9.1": "yanked",
        "1.9.2": "for another Python",
        "1.10rc1": "a pre-release",
    }
    again = index.bisect("--from", "1.0")
    assert (again["found"], again["measurements"]) == ("1.10", 0)
    assert index.bisect("--from", "1.9", "--pre")["found"] == "1.10rc1"
    assert index.bisect("--from", "1.9", "--yanked")["found"] == "1.9.1"


@pytest.mark.slow
def test_what_cannot_be_measured_leaves_a_range_and_no_release(index):
    index.add("1.0")
    index.add("1.1", LEAKS, needs="absent")
    index.add("1.2", "raise ValueError")
    index.add("1.3", LEAKS)
    found = index.bisect("--from", "1.0")
    assert (found["verdict"], found["found"], found["exit"]) == ("inconclusive", None, 3)
    assert "came in one of 1.1, 1.2, 1.3: 2 releases had to be skipped" in found["reason"]
    broken = index.bisect("--from", "1.1")
    assert (broken["verdict"], broken["exit"]) == ("error", 4)
    assert "1.1 cannot be installed" in broken["reason"]


@pytest.mark.slow
def test_other_packages_stay_where_they_can_and_are_named_where_they_move(index):
    for version in ("1", "2"):
        index.add(version, name="helper")
    index.add("1.0", needs="helper<2")
    index.add("1.1", needs="helper")
    index.add("1.2", LEAKS, needs="helper>=2")
    found = index.bisect("--from", "1.0")
    assert (found["verdict"], found["found"]) == ("introduced", "1.2")
    assert [point["moved"] for point in found["points"]] == [{}, {}, {"helper": ["1", "2"]}]
    assert "may be the cause: helper 1 to 2" in found["reason"]


@pytest.mark.slow
def test_a_leak_that_comes_and_goes_names_no_release(index, tmp_path):
    for version, body in {"1": CLEAN, "2": LEAKS, "3": CLEAN, "4": LEAKS}.items():
        index.add(version, body)
    alike = index.bisect("--from", "1", "--to", "3")
    assert (alike["verdict"], alike["found"], alike["exit"]) == ("alike", None, 1)
    assert alike["measurements"] == 2
    done = index.bisect("--from", "1", "--all", "--html", "rates.html", call=leaklab)
    assert done.returncode == 1
    assert "The leak comes in 2, then goes in 3, then comes in 4." in done.stdout
    assert done.stdout.count("█" * 16) == 2
    bars = (tmp_path / "rates.html").read_text().partition('<g class="mark-rect ')[2]
    assert bars.partition("</g>")[0].count("<path") == 4
    remembered = index.bisect("--from", "1")
    assert (remembered["verdict"], remembered["found"]) == ("comes-and-goes", None)


@pytest.mark.slow
def test_runs_are_reused_until_the_script_its_files_or_its_variables_change(index, tmp_path):
    index.add("1", LEAKS)
    index.add("2")
    source = "import leaky, os\nstep = leaky.work if os.getenv('ON') or open('on').read() else int"
    write_script(tmp_path, source)
    (tmp_path / "on").write_text("yes")
    assert index.bisect("--from", "1", "--html=page.html")["verdict"] == "fixed"
    assert "measuring" not in index.bisect("--from", "1", "--html=page.html")["stderr"]
    assert [path.name for path in tmp_path.glob("*.html")] == ["page.html"]
    (tmp_path / "on").write_text("")
    assert index.bisect("--from", "1")["verdict"] == "alike"
    index.variables["ON"] = "yes"
    assert index.bisect("--from", "1")["verdict"] == "fixed"
    write_script(tmp_path, "def step(): pass")
    assert index.bisect("--from", "1")["verdict"] == "alike"


@pytest.mark.parametrize(
    ("package", "flags", "message"),
    [
        ("absent", ["--from", "1"], "the package index has no such package"),
        ("leaky==1", ["--from", "1"], "is not a package's name"),
        ("leaky", ["--from", "1.5"], "leaky has no such release. Near it are 1, 2."),
        ("leaky", ["--from", "main"], "is not a version"),
        ("leaky", ["--from", "2", "--to", "1"], "Give the earlier release first"),
        ("./index", ["--from", "1"], "is no git repository"),
    ],
)
def test_a_bad_range_is_refused(index, tmp_path, monkeypatch, package, flags, message):
    index.add("1")
    index.add("2")
    for name in ("UV_DEFAULT_INDEX", "LEAKLAB_CACHE"):
        monkeypatch.setenv(name, index.variables[name])
    words = ("bisect", "repro.py", "--package", package, *flags)
    found = answer(*words, cwd=tmp_path, via=in_process)
    assert found["exit"] == 2
    assert message in found["reason"]


@pytest.mark.network
def test_the_guilty_commit_is_found_and_the_working_tree_is_left_alone(tmp_path):
    repo = tmp_path / "my repo"

    def git(*words):
        command = ["git", "-C", repo, "-c", "user.name=t", "-c", "user.email=t@example.org", *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def files():
        return {path: path.read_bytes() for path in repo.rglob("*") if path.is_file()}

    repo.mkdir()
    git("init")
    commits = []
    for number in range(6):
        write_package(repo, LEAKS if number >= 4 else CLEAN, f"1.{number}")
        git("add", ".")
        git("commit", "-m", f"Change {number}")
        commits.append(git("rev-parse", "HEAD"))
    write_package(repo, "an unfinished edit")
    before, words = files(), ("bisect", write_script(tmp_path, SCRIPT), "--steps", 200)
    found = answer(*words, "--repo", repo, "--from", "HEAD~5", cwd=tmp_path)
    assert (found["verdict"], found["found"], found["exit"]) == ("introduced", commits[4], 0)
    assert found["measurements"] <= 5
    assert files() == before
    for ends, message in {
        ("nope", "HEAD"): "no such commit",
        ("HEAD", "HEAD~1"): "no ancestor",
    }.items():
        refused = answer(*words, "--repo", repo, "--from", ends[0], "--to", ends[1], cwd=tmp_path)
        assert (refused["exit"], message in refused["reason"]) == (2, True)


@pytest.mark.network
def test_the_release_that_fixed_rapidjsons_leak_is_found(tmp_path):
    source = """
        import rapidjson

        class Tuples(rapidjson.Decoder):
            def end_array(self, items):
                return tuple(items)

        def step():
            Tuples()('{"a": [1.5]}')
    """
    flags = ("--python", "3.9", "--package", "python-rapidjson", "--from", "1.0", "--to", "1.20")
    script = write_script(tmp_path, source)
    found = answer("bisect", script, *flags, "--steps", 5000, cwd=tmp_path)
    assert (found["verdict"], found["found"], found["candidates"]) == ("fixed", "1.6", 21)
    assert found["measurements"] <= 7
