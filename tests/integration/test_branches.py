"""A maintainer with a small library in a git repository, and the script in its root."""

import subprocess
from types import SimpleNamespace

import pytest
from small_cases import answer, comparisons, in_process, leaklab, write_package, write_script

import leaklab as api

pytestmark = pytest.mark.network

LEAKS, CLEAN = "kept.append(bytes(4000))", "pass"
SCRIPT = "import leaky\ndef step(): leaky.work()"
SHORT = ("--steps", 200)


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    """`main` leaks and `six` does not, which is checked out. The index has a six too."""
    root = tmp_path_factory.mktemp("my library")

    def git(*words):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *words]
        return subprocess.check_output(command, cwd=root, text=True).strip()

    def commit(body, subject):
        write_package(root, body)
        with (root / "pyproject.toml").open("a") as project:
            project.write('[project.optional-dependencies]\nfast = ["six==1.16.0"]\n')
        git("add", ".")
        git("commit", "-m", subject)
        return git("rev-parse", "HEAD")

    git("init", "-b", "main")
    old = commit(LEAKS, "Keep results")
    git("switch", "-c", "six")
    new = commit(CLEAN, "Drop *results*")
    write_script(root, SCRIPT, "leak.py")
    return SimpleNamespace(root=root, old=old, new=new, git=git)


def test_two_refs_are_compared_and_named_by_commit_and_subject(repo, tmp_path):
    words = ("leak.py", "--repo", ".", "--before", "main", "--after", "HEAD", *SHORT)
    outputs = ("--markdown", tmp_path / "c.md", "--html", tmp_path / "r.html")
    found = answer("verify", *words, *outputs, cwd=repo.root)
    assert found["verdict"] == "fixed"
    comment = (tmp_path / "c.md").read_text()
    assert f"| before | leaky 1.0 from main at {repo.old[:10]} (Keep results) |" in comment
    assert rf"| after | leaky 1.0 from HEAD at {repo.new[:10]} (Drop \*results\*) |" in comment
    assert f"from main at {repo.old[:10]}" in (tmp_path / "r.html").read_text()
    assert repo.git("status", "--porcelain", "--untracked-files=no") == ""


def test_git_urls_and_releases_are_named_by_commit_and_version(repo, tmp_path):
    url = f"git+{repo.root.as_uri()}"
    arms = ("--before", f"{url}@main", "--after", f"{url}@{repo.new}", "--with", "six<1.17")
    leaklab(
        "verify", write_script(tmp_path, SCRIPT), *arms, *SHORT, "--markdown=c.md", cwd=tmp_path
    )
    comment = (tmp_path / "c.md").read_text()
    assert f"leaky 1.0 from main at {repo.old[:10]} (Keep results), six==1.16.0 |" in comment
    assert f"| after | leaky 1.0 at {repo.new[:10]} (Drop" in comment
    assert "url" not in comment


def test_the_working_tree_is_the_after_arm(repo, tmp_path):
    source = (repo.root / "leaky.py").read_text()
    (repo.root / "leaky.py").write_text(source.replace(CLEAN, "kept.append(bytes(400))"))
    try:
        words = ("verify", "leak.py", "--repo=.", *SHORT, "--markdown", tmp_path / "c.md")
        assert answer(*words, "--before=main", cwd=repo.root)["verdict"] == "reduced"
        assert api.verify(repo.root / "leak.py", repo=repo.root, steps=200).verdict == "regressed"
    finally:
        (repo.root / "leaky.py").write_text(source)
    named = f"from the working tree at {repo.new[:10]} (Drop \\*results\\*) with uncommitted edits"
    assert named in (tmp_path / "c.md").read_text()


def test_a_word_that_is_a_ref_never_installs_a_strangers_package(repo):
    def verify(*flags):
        return answer("verify", "leak.py", *flags, *SHORT, cwd=repo.root)

    for flags, message in {
        ("--before=.", "--after=six"): "--after six: is a branch, tag or commit",
        ("--before=HEAD~1", "--after=."): "with --repo .",
        ("--repo=.", "--before=main", "--after=attrs"): "has no such commit, tag or branch",
    }.items():
        found = verify(*flags)
        assert (found["exit"], message in found["reason"], found["stderr"].count("\n")) == (
            2,
            True,
            1,
        )
    assert verify("--repo=.", "--before=main", "--after=six")["verdict"] == "fixed"


def test_a_shallow_clone_compares_a_branch_that_only_its_remote_has(repo, tmp_path):
    repo.git("clone", "--depth=1", "--no-single-branch", repo.root.as_uri(), tmp_path)
    words = (write_script(tmp_path, SCRIPT), "--repo=.", "--before=main", "--after=HEAD")
    assert answer("verify", *words, *SHORT, cwd=tmp_path)["verdict"] == "fixed"


@pytest.mark.parametrize(
    "flags",
    [
        ("--with", "requirements.txt"),
        ("-r", "requirements.txt"),
        ("--with", "-r", "requirements.txt"),
        ("--with", "-r requirements.txt"),
        ("--with", "six@1.16.0,idna"),
        ("--with", "{}[fast]"),
        ("-e", "{}[Fast]"),
        ("--with", "leaky[fast] @ git+file://{}@main"),
        ("--with", "git+file://{}@main#egg=leaky[fast]"),
    ],
    ids=" ".join,
)
def test_requirements_are_taken_as_pip_and_uv_spell_them(repo, tmp_path, flags):
    (tmp_path / "requirements.txt").write_text("six==1.16.0  # pinned\r\n", encoding="utf-8-sig")
    script = write_script(tmp_path, "import six\nassert six.__version__ == '1.16.0'\nstep = int")
    words = (flag.format(repo.root) for flag in flags)
    assert answer("check", script, *words, "--steps", 24, cwd=tmp_path)["verdict"] == "no-leak"


def test_an_arm_takes_the_place_and_the_extras_of_the_shared_project(repo, tmp_path):
    script = tmp_path / write_script(tmp_path, f"import six\n{SCRIPT}")
    words = ("--with", ".[fast]", "--repo", ".", "--before", "main", "--after", "HEAD")
    assert answer("verify", script, *words, *SHORT, cwd=repo.root)["verdict"] == "fixed"


@pytest.mark.parametrize(
    ("spec", "text", "message"),
    [
        ("gone.txt", "", "gone.txt: there is no such file"),
        ("r.txt", "six\nsix=1", "r.txt:2: 'six=1' is not a package"),
        ("r.txt", "--use-feature x", "r.txt:1: --use-feature is not an option"),
        ("{}[fats]", "", "leaky has no extra 'fats'. It has fast."),
    ],
)
def test_a_bad_requirement_is_named(repo, tmp_path, spec, text, message):
    (tmp_path / "r.txt").write_text(text)
    script = write_script(tmp_path, SCRIPT)
    found = answer("check", script, "--with", spec.format(repo.root), cwd=tmp_path, via=in_process)
    assert (found["exit"], message in found["reason"]) == (2, True)


def test_bisect_names_commits_with_their_subjects(repo, tmp_path):
    clone = tmp_path / "clone"  # nothing of which is built yet
    repo.git("clone", repo.root, clone)
    words = ("bisect", repo.root / "leak.py", "--repo", clone, "--from", repo.old, *SHORT)
    done = leaklab(*words, "--markdown", "c.md", cwd=tmp_path)
    old = f"{repo.old[:10]} (Keep results)"
    assert f"building {old}" in done.stderr
    assert ".git" not in done.stderr
    assert f"\n{old} " in done.stdout
    comment = (tmp_path / "c.md").read_text()
    assert comment.startswith(rf"### leaklab: Fixed in clone {repo.new[:10]} (Drop \*results\*)")
    assert f"| {old} | " in comment


@pytest.mark.workflow
def test_new_keeps_the_commits_and_the_data_and_leaves_the_checkout_behind(repo, tmp_path):
    (repo.root / "data").mkdir()
    for name in ("sizes.txt", "data/a.csv", ".env"):
        (repo.root / name).write_text("1")
    (tmp_path / "requirements.txt").write_text("idna==3.10")
    source = (
        f"import glob, idna, six\n'.env', open('sizes.txt'), glob.glob('data/*.csv')[0]\n{SCRIPT}"
    )
    script, case = write_script(repo.root, source, "reads.py"), tmp_path / "repros/mine"
    arms = ("--repo=.", "--before=main[fast]", "--after=six[fast]", "--python=3.12", *SHORT)
    done = leaklab("new", case, script, *arms, "-r", tmp_path / "requirements.txt", cwd=repo.root)
    assert (done.returncode, done.stderr) == (0, "")
    assert f"from main at {repo.old} (Keep results)" in " ".join(
        (case / "case.yaml").read_text().split()
    )
    names = {"case.yaml", "locks", "wheels", "reads.py", "sizes.txt", "data"}
    assert {path.name for path in case.iterdir()} == names
    assert leaklab("run", "--repeats", 1, cwd=tmp_path).returncode == 0
    assert comparisons(tmp_path)["mine"]["verdict"] == "fixed"


def test_new_says_what_to_add_to_a_case_that_cannot_run(tmp_path):
    (tmp_path / "part1.bin").write_text("1")
    script = write_script(tmp_path, "def step(): open(f'part{1}.bin').close()")
    done = leaklab("new", "mine", script, "--python=3.12", *SHORT, cwd=tmp_path)
    assert (done.returncode, "The case does not run yet" in done.stderr) == (4, True)
    assert "Copy part1.bin into mine" in done.stderr
