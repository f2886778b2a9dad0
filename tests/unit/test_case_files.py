import json
import sys
from collections import Counter
from pathlib import Path

import pytest
from small_cases import ROOT, leaklab

from leaklab.environments.lockfile import read_lock
from leaklab.environments.patches import Diff
from leaklab.errors import InputError
from leaklab.experiment.cases.folder import load_folder
from leaklab.experiment.cases.model import Case
from leaklab.experiment.cases.recipes import Patch
from leaklab.files import hash_file
from leaklab.runner.cases import CaseExperiment
from leaklab.runner.plan import plan_runs

GOOD = """\
title: A leak
bug: {summary: It leaks.}
fix: {summary: It frees.}
question: growth
environments:
  old: {python: 3.10}
arms:
  before:
  after:
comparisons:
  fix: {evidence: script}
scales:
  quick: {steps: 20}
"""
SHA256 = "ab" * 32
PATCH = f"{{package: a.b/c, file: c.go, sha256: {SHA256}, edits: [{{find: x, replace: }}]}}"
GO = (
    GOOD.replace("python: 3.10", "go: [a.b/c@v1.0.0]").replace(
        "  after:", f"  after: {{patches: [{PATCH}]}}"
    )
    + "command: [a]\nsampling: {protocol: true}\nbuild: {command: [make]}\n"
)
PATCHED = GOOD.replace("  after:", f"  after: {{patches: [{PATCH.replace('a.b/c', 'six')}]}}")
OPTIONAL = GOOD.replace("  after:", "  after: {extra: big}")
ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)
)


def titled(title):
    return GOOD.replace("A leak", title)


def load(folder, content, name="case.yaml"):
    folder.mkdir(exist_ok=True)
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    (folder / "repro.py").touch()
    return load_folder(folder)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            GOOD.replace("steps", "stpes"),
            ":13: scales.quick.stpes: unknown key; did you mean 'steps'",
        ),
        (GOOD.replace("20", "0"), ":13: scales.quick.steps: should be greater than or equal to 1"),
        (GOOD.replace("title: A leak\n", ""), ": title: is missing; add it"),
        (GOOD.replace("  after:", "  after: {targets: [llvm]}"), "comparison without this arm"),
        (GOOD.replace("  after:", "  after:\n  c: {targets: [cuda]}"), "there is no target 'cuda'"),
        (GOOD.replace("growth", "retention\nphase: idle"), "needs both a phase and an allowance"),
        (GOOD.replace("  after:", "  after: {patches: [fix.patch]}"), "'fix.patch' is not a file"),
        (GOOD.replace("script}", "script, after: afetr}"), "no arm 'afetr'; did you mean 'after'"),
        (GOOD.replace("script}", "script, after: before}"), "compares an arm with itself"),
        (
            GOOD.replace("leaks.}", "x, url: 'javascript:x()'}"),
            ":2: bug.url: 'javascript:x()' is not",
        ),
        (GOOD + "script: ../other.py", ":14: script: '../other.py' is not a file in the case's"),
        (GO.replace("@v1.0.0", ""), "is not a module and version; write host/name@v1.2.3"),
        (GO.replace("build:", "#"), "environments.old.go: is only used by a build"),
        (GO.replace("command: [a]\n", ""), "environments.old.python: is missing"),
        (GO.replace("package: a.b/c", "package: a.b/d"), "no Go module 'a.b/d'; did you mean"),
        (GO.replace("c.go", "../c.go"), "'../c.go' leaves its folder"),
        (GO.replace(SHA256, "abc"), "sha256: is not a SHA-256"),
        (GO.replace("go: [a.b/c@v1.0.0]", "python: 3"), "is no top-level Python package"),
        (PATCHED.replace("c.go", "c.CPP"), "patches.0.file: has no effect until it is compiled"),
        (PATCHED.replace(", edits: [{find: x, replace: }]", ""), "patches.0.edits: is missing"),
        (OPTIONAL, "arms.after.extra: there is no extra 'big'; add it to `extras`"),
        (OPTIONAL + "extras: {bigs: It is large.}", "no extra 'big'; did you mean 'bigs'"),
        (GOOD + "extras: {big: It is large.}", "extras.big: turns nothing off"),
        (OPTIONAL + "budget: {reference: after, factor: 2}", "the other arms with no budget"),
        (GOOD + "targets: {cuda: {environments: {old: odl}}}", "did you mean 'old'"),
        (GOOD + "targets: {cuda: {without_gpu: [afetr]}}", "did you mean 'after'"),
        (GOOD + "targets: {llvm: {without_gpu: [after]}}", "belongs to the cuda target"),
        (GOOD + "targets: {cuda: {extra: big}}", "targets.cuda.extra: there is no extra 'big'"),
        (GOOD + "limits: {memory: lots}", ":14: limits.memory: 'lots' is not a size"),
        (GOOD + "title: Again", ":14: title: is given twice"),
        (GOOD + "notes: [a", "not valid YAML"),
        (f"```yaml\n{GOOD}```", ":1: not valid YAML: this is a Markdown fence"),
        (GOOD.replace("  old", "\told"), ":6: not valid YAML: it is indented with a tab"),
        (GOOD.replace(": growth", ":\xa0growth"), ":4: not valid YAML: it has a no-break space"),
        (titled("[BUG] A leak"), ":1: not valid YAML: its text starts with [, which opens a list"),
        (titled("[BUG] It's big"), "Quote it: '[BUG] It''s big'"),
        (titled("[BUG]"), ":1: title: must be text, and YAML reads brackets"),
        (titled("`foo` leaks"), ":1: not valid YAML: its text starts with a character that is res"),
        (titled("@cache leaks"), "is reserved. Quote it: '@cache leaks'"),
        (titled("*args leak"), "its text starts with *"),
        (titled("{} leaks"), "its text starts with {"),
        (titled('"foo" leaks'), "its text goes on after its closing quote"),
        (titled("BUG: a leak"), "has ': ' in it, which makes a key. Quote it: 'BUG: a leak'"),
        (titled("> 1 GB leaks"), "opens a block"),
        (titled("- a leak"), "opens an item"),
        (titled("#123 leaks"), "takes '#123 leaks' for a comment"),
        (GOOD + "---\ntitle: Another", ":15: the `---` above it starts a second document"),
        ("- a list", "must be a mapping"),
        (b"title: \xe9", "is not UTF-8"),
        ("#" * 300_000, "is over 256 KiB"),
        (ALIAS_BOMB, "use fewer aliases"),
    ],
    ids=lambda value: repr(value[-30:]),
)
def test_a_faulty_case_is_refused_with_file_key_and_cause(tmp_path, content, message):
    with pytest.raises(InputError) as refusal:
        load(tmp_path, content)
    assert str(refusal.value).startswith(str(tmp_path / "case.yaml"))
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (GOOD.replace("\n", "\r\n"), "case.yaml"),
        (f"---\n{GOOD}---\n", "case.yaml"),
        (GOOD.encode("utf-8-sig"), "case.yaml"),
        (GOOD.encode("utf-16"), "case.yml"),
        (GOOD.replace("title", "Title").replace("growth", "Growth"), "Case.YAML"),
        (GOOD + "targets: {CPU: }", "case.yaml"),
    ],
    ids=["crlf", "closing ---", "bom", "utf-16", "letter case", "cpu"],
)
def test_an_ordinary_file_reads_like_a_clean_one(tmp_path, content, name):
    assert load(tmp_path / "My case", content, name).case == load(tmp_path / "clean", GOOD).case


@pytest.mark.parametrize(
    ("title", "taken"),
    [
        ("Leak from issue #123 in foo", "'#123 in foo' for a comment"),
        ("!important leak", "'!important' for a tag"),
        ("&str leaks", "'&str' for an anchor"),
    ],
)
def test_a_title_that_loses_words_is_warned_of(tmp_path, title, taken):
    load(tmp_path, titled(title).replace("\n", "\r\n"))
    done = leaklab("list", tmp_path, cwd=tmp_path)
    warning = f"case.yaml:1: title: warning: YAML takes {taken}, and drops it. Quote it: '{title}'"
    assert (done.returncode, done.stderr) == (0, f"{tmp_path}/{warning}\n")
    assert load(tmp_path, titled(f"'{title}'")).case.title == title


def test_comments_anchors_and_the_archive_get_no_warning(tmp_path):
    text = titled("&t A leak  # a comment").replace("It leaks.", "*t ").replace("20}", "20} #few")
    assert load(tmp_path, text).warnings == ()
    assert leaklab("list", cwd=ROOT).stderr == ""


def test_a_version_stays_as_typed(tmp_path):
    assert load(tmp_path, GOOD).case.environments["old"].python == "3.10"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_patch_keeps_the_line_ends_of_its_file(tmp_path, newline):
    path = tmp_path / "c.go"
    path.write_text("one\ntwo\nthree\n", newline=newline)
    edits = [{"find": "one\ntwo\n", "replace": "two\none\n"}, {"find": "ree", "replace": None}]
    patch = Patch(package="c", file="c.go", sha256=hash_file(path).upper(), edits=edits)
    Diff.from_edits(patch, tmp_path).apply_in(tmp_path)
    assert path.read_bytes() == "two\none\nth\n".replace("\n", newline).encode()


def test_a_case_without_its_lock_says_how_to_get_one(tmp_path):
    with pytest.raises(InputError, match=r"has no lock\. Run: leaklab lock"):
        read_lock(load(tmp_path, GOOD), "old")


@pytest.mark.parametrize("name", ["data.txt", "wheels/a.whl", "repro.py"])
def test_a_link_that_leaves_the_folder_is_refused(tmp_path, name):
    folder = tmp_path / "case"
    (folder / "wheels").mkdir(parents=True)
    (tmp_path / "secret").touch()
    (folder / name).symlink_to(tmp_path / "secret")
    wheels = ", wheels: [a.whl]" if name.endswith(".whl") else ""
    with pytest.raises(InputError, match=r"leaves the case's folder|is not a file in"):
        load(folder, GOOD.replace("3.10", f"3.10{wheels}"))


def test_a_case_may_link_to_a_shared_file_and_changes_with_it(tmp_path):
    for name in ("_shared", "case"):
        (tmp_path / name).mkdir()
    (tmp_path / "case/helper.py").symlink_to("../_shared/helper.py")
    hashes = set()
    for text in ("one", "two"):
        (tmp_path / "_shared/helper.py").write_text(text)
        hashes.add(load(tmp_path / "case", GOOD).files_sha256)
    assert len(hashes) == 2
    (tmp_path / "_shared/helper.py").unlink()
    (tmp_path / "_shared/helper.py").symlink_to(__file__)
    with pytest.raises(InputError, match="leaves the case's folder"):
        load(tmp_path / "case", GOOD)


def test_a_control_has_its_own_repeats_and_targets(tmp_path):
    text = GOOD.replace("  after:", "  after:\n  control: {repeats: 1, targets: [CPU]}")
    folder = load(tmp_path, text + "targets: {llvm: , cuda: }")
    for target, control in (("llvm", {"control": 1}), ("cuda", {})):
        own = folder.on(target)
        pythons = dict.fromkeys(own.case.arms, Path(sys.executable))
        requests = plan_runs(CaseExperiment(own, target, "quick", pythons).experiment)
        assert Counter(run.arm.name for run in requests) == {"before": 3, "after": 3} | control


@pytest.mark.parametrize(
    ("scale", "order", "baselines"),
    [
        ("time_budget: 6s", ["before", "before", "after", "after"], [("before", 1), ("before", 2)]),
        ("steps: 20", ["before", "after", "before", "after"], []),
    ],
)
def test_an_after_run_that_stops_by_itself_waits_for_every_before_run(
    tmp_path, scale, order, baselines
):
    own = load(tmp_path, GOOD.replace("steps: 20", f"{scale}, repeats: 2")).on("llvm")
    pythons = dict.fromkeys(own.case.arms, Path(sys.executable))
    requests = plan_runs(CaseExperiment(own, "llvm", "quick", pythons).experiment)
    assert [run.arm.name for run in requests] == order
    for run in requests:
        wanted = baselines if run.arm.name == "after" else []
        assert [(key.arm, key.repeat) for key in run.baselines] == wanted


@pytest.mark.parametrize(
    ("limits", "memory", "time"),
    [("memory: 2GB, time: 90s", 2e9, 90), ("memory: 2 GiB, time: 1.5 min", 2**31, 90)],
)
def test_sizes_and_times_are_read_as_people_type_them(tmp_path, limits, memory, time):
    read = load(tmp_path, GOOD + f"limits: {{{limits}}}").case.limits
    assert (read.memory, read.time) == (memory, time)


def test_the_published_schema_is_current():
    published = json.loads((ROOT / "docs/case.schema.json").read_text())
    assert published == Case.model_json_schema(), "leaklab list --schema > docs/case.schema.json"


def test_environments_can_come_from_a_file_which_is_no_input_of_a_run(tmp_path):
    own = "environments:\n  old: {python: 3.10}\n"
    plain, text = load(tmp_path, GOOD), GOOD.replace(own, "environments_file: shared.yaml\n")
    with pytest.raises(InputError, match=r"environments_file: 'shared.yaml' is not a file"):
        load(tmp_path, text)
    (tmp_path / "shared.yaml").write_text(own.replace("python", "pyton"))
    with pytest.raises(InputError, match=r"shared.yaml:2: environments.old.pyton: unknown key"):
        load(tmp_path, text)
    (tmp_path / "shared.yaml").write_text(own, encoding="utf-8-sig", newline="\r\n")
    shared = load(tmp_path, text)
    assert shared.case.environments == plain.case.environments
    assert shared.files_sha256 == plain.files_sha256
    with pytest.raises(InputError, match=r"environments.old: is in shared.yaml too"):
        load(tmp_path, text + own)
