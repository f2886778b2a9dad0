"""`leaklab verify` and `leaklab new`, on real packages."""

import json
import shutil
import subprocess

import pytest
from small_cases import answer, comparisons, leaklab, write_package, write_script

import leaklab as api

pytestmark = pytest.mark.network

LEAKS, CLEAN = "kept.append(bytes(4000)); return 1", "return 1"
SCRIPT = "import leaky\ndef step(): return leaky.work()"
SHORT = ("--steps", 500)


@pytest.fixture
def verify(tmp_path):
    def verify(before, after, *flags):
        write_package(tmp_path / "old", before)
        write_package(tmp_path / "my fix", after)
        script = write_script(tmp_path, SCRIPT)
        return answer("verify", script, "--before=./old", "--after=my fix", *flags, cwd=tmp_path)

    return verify


@pytest.mark.parametrize(
    ("before", "after", "verdict", "code"),
    [
        (LEAKS, "kept.append(bytes(400)); return 1", "reduced", 1),
        (LEAKS, LEAKS, "not-fixed", 1),
        (CLEAN, LEAKS, "regressed", 1),
        (CLEAN, CLEAN, "not-reproduced", 1),
        (LEAKS, "return 2", "breaks-behaviour", 1),
        (LEAKS, "kept.append(0); assert len(kept) < 50; return 1", "breaks-behaviour", 1),
        (LEAKS + " + random.random()", "return random.random()", "fixed", 0),
        (LEAKS, "return 1\nimport missing", "error", 4),
    ],
)
def test_each_pair_gets_its_verdict_and_exit_code(verify, before, after, verdict, code):
    found = verify(before, after, *SHORT)
    assert (found["verdict"], found["exit"]) == (verdict, code)


def test_an_edited_checkout_is_built_again_and_stays_clean(verify, tmp_path):
    found = verify(LEAKS, CLEAN, "--budget", 8)
    assert (found["verdict"], found["outputs"], found["share_removed"]) == ("fixed", "same", 1)
    assert (found["before"]["verdict"], found["after"]["verdict"]) == ("leak", "no-leak")
    assert {path.name for path in (tmp_path / "my fix").iterdir()} == {"pyproject.toml", "leaky.py"}

    words = ("verify", "repro.py", "--before", "./old", "--after", "./my fix", *SHORT)
    assert "building" not in answer(*words, cwd=tmp_path)["stderr"]
    shutil.copy(tmp_path / "old/leaky.py", tmp_path / "my fix")
    assert answer(*words, cwd=tmp_path)["verdict"] == "not-fixed"


def test_a_git_url_follows_its_tag_or_branch(tmp_path):
    def commit(body, *then):
        write_package(repository, body)
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
        for words in (("init", "-b", "main"), ("add", "."), ("commit", "-m", "x"), *then):
            subprocess.run(["git", *identity, *words], cwd=repository, check=True)

    repository = tmp_path / "repository"
    commit(LEAKS, ("tag", "-am", "v1", "v1"))
    script, url = tmp_path / write_script(tmp_path, SCRIPT), f"git+{repository.as_uri()}"
    arms = {"before": f"{url}@v1", "after": f"leaky @ {url}@main"}
    assert api.verify(script, **arms, steps=500).verdict == "not-fixed"
    commit(CLEAN)
    found = api.verify(script, **arms, steps=500)
    assert (found.verdict, found.before.rate.unit, found.after.steps) == ("fixed", "bytes", 500)


def test_a_comment_keeps_text_as_text_and_names_no_path(tmp_path):
    script = write_script(tmp_path, "def step(): raise OSError(f'<b>|@all {__file__}')", "*a*.py")
    arms = ("--before", "six==1.15.0", "--after", "six==1.16.0")
    assert leaklab("verify", script, *arms, "--markdown", "c.md", cwd=tmp_path).returncode == 4
    comment = (tmp_path / "c.md").read_text()
    assert comment.startswith("### leaklab: error\n")
    assert "\\<b\\>\\|@\N{WORD JOINER}all \\<cwd\\>/\\*a\\*.py" in comment
    assert "| before | six==1.15.0 |" in comment


@pytest.mark.workflow
@pytest.mark.weekly
def test_new_makes_a_locked_case_that_needs_nothing_outside_it(tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    write_package(work / "old", LEAKS)
    write_package(work / "new", CLEAN)
    write_script(work, SCRIPT, "helper.py")
    script = write_script(work, "import six\nfrom helper import step")
    arms = ("--before", "./old", "--after", "./new", "--with", "six==1.16.0", "--python", "3.12")
    words = ("new", "../repros/mine", script, *arms, "--budget", 2)
    assert leaklab(*words, cwd=work).stdout.endswith("Then run: leaklab run ../repros/mine\n")
    assert "exists already" in leaklab(*words, cwd=work).stderr
    shutil.rmtree(work)

    lock = (tmp_path / "repros/mine/locks/after.json").read_text()
    assert [package["name"] for package in json.loads(lock)["pip"]] == ["six"]
    assert "://" not in lock
    assert leaklab("run", cwd=tmp_path).returncode == 0
    entry = comparisons(tmp_path)["mine"]
    assert (entry["verdict"], entry["evidence"], entry["outputs"]) == ("fixed", "patched", "same")


@pytest.mark.workflow
def test_new_takes_a_command(tmp_path):
    loop = 'BEGIN { while (1) { a[ENVIRON["LEAKLAB_ARM"] == "before" ? i++ : 0] = '
    (tmp_path / "loop.awk").write_text(loop + 'sprintf("%8000d", i); print "tick" } }')
    flags = ("--python", "3.12", "--match", "tick", "--steps", 1000)
    assert leaklab("new", "c", *flags, "--", "awk", "-f", "loop.awk", cwd=tmp_path).returncode == 0
    assert leaklab("run", "./c", "--repeats", 1, cwd=tmp_path).returncode == 0
    assert comparisons(tmp_path)["c"]["before"]["verdict"] == "leak"
