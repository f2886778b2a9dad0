"""A case's build, its Go modules and its patches, with real compilers and registries."""

import csv
import hashlib
import json
import os
import shutil
import sys

import pytest
from ruamel.yaml import YAML
from small_cases import comparisons, failures, leaklab, write_case

LRU = "github.com/hashicorp/golang-lru"
NEVER_EVICTS = {
    "package": LRU,
    "file": "simplelru/lru.go",
    "sha256": "411f44806b596c84072eebdb93ae6f455b4a28907da11798f9f78248959dd631",
    "edits": [{"find": "c.evictList.Len() > c.size", "replace": "false"}],
}
FILLS_A_CACHE = """package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"

	"github.com/hashicorp/golang-lru/simplelru"
)

func main() {
	// Go starts threads at will and keeps them, so a late one would look like growth.
	var started sync.WaitGroup
	started.Add(16)
	for i := 0; i < 16; i++ {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			started.Done()
			started.Wait()
		}()
	}
	started.Wait()
	descriptor, _ := strconv.Atoi(os.Getenv("LEAKLAB_FD"))
	channel := os.NewFile(uintptr(descriptor), "")
	cache, _ := simplelru.NewLRU(1, nil)
	var stats runtime.MemStats
	for key, answer := 0, "go"; answer == "go"; key++ {
		cache.Add(key, make([]byte, 8<<20))
		runtime.GC()
		runtime.ReadMemStats(&stats)
		fmt.Fprintf(channel, "step entries=%d heap_bytes=%d free_heap_bytes=%d\\n",
			cache.Len(), stats.HeapAlloc, stats.Sys-stats.HeapAlloc)
		fmt.Fscanln(channel, &answer)
	}
}
"""
READS_THE_BUILD = """
    import os, pathlib

    assert pathlib.Path(os.environ["LEAKLAB_BUILT"], "made").read_text() == "llvm\\n"
    def step(): pass
"""
ONCE = ("run", "--repeats", 1)


def edit_case(folder, **keys):
    yaml = YAML(typ="safe", pure=True)
    yaml.dump(yaml.load(folder / "case.yaml") | keys, folder / "case.yaml")


@pytest.fixture(scope="module")
def locked_go_case(tmp_path_factory):
    """Its folder, and the variables that give it a cache of its own."""
    root = tmp_path_factory.mktemp("go")
    variables = os.environ | {"LEAKLAB_CACHE": str(root / "a cache")}
    folder = write_case(
        root / "case",
        environments={"go": {"conda": ["go-nocgo 1.21.*"], "go": [f"{LRU}@v0.5.4"]}},
        build={"command": ["sh", "-c", 'CGO_ENABLED=0 go build -o "$LEAKLAB_BUILT/fill" .']},
        command=["fill"],
        sampling={"protocol": True},
        arms={"before": {"patches": [NEVER_EVICTS]}, "after": {}},
    )
    (folder / "main.go").write_text(FILLS_A_CACHE)
    assert leaklab("lock", folder, cwd=root, env=variables).returncode == 0
    return folder, variables


@pytest.fixture
def go_case(locked_go_case, tmp_path):
    folder, variables = locked_go_case
    copy = shutil.copytree(folder, tmp_path / "repros/my case")
    return copy, lambda *arguments: leaklab(*arguments, cwd=tmp_path, env=variables)


@pytest.mark.network
@pytest.mark.workflow
def test_a_patch_changes_its_own_arm_and_nothing_shared(go_case, locked_go_case, tmp_path):
    folder, call = go_case
    assert call(*ONCE).returncode == 0
    entry = comparisons(tmp_path)["my-case"]
    assert entry["before"]["rate"]["per_step"] == pytest.approx(8 << 20, rel=0.01)
    assert entry["verdict"] == "fixed"
    rows = csv.DictReader((tmp_path / "reports/latest/samples.csv").open())
    entries = {row["arm"]: row["own_entries"] for row in rows if row["kind"] == "step"}
    assert entries == {"before": "25", "after": "1"}
    (shared,) = locked_go_case[0].parent.glob("a cache/downloads/go/**/simplelru/lru.go")
    assert hashlib.sha256(shared.read_bytes()).hexdigest() == NEVER_EVICTS["sha256"]
    assert "://" not in (folder / "locks/go.json").read_text()


@pytest.mark.network
@pytest.mark.workflow
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"sha256": "0" * 64}, f"has the SHA-256 {NEVER_EVICTS['sha256']}, and the patch is for"),
        ({"file": "simplelru/gone.go"}, "gone.go: is no file that the program uses"),
        ({"edits": [{"find": "no such text", "replace": ""}]}, "text of edit 1 in 0 places"),
        ({"edits": [{"find": "package simplelru\n", "replace": "}"}]}, "expected 'package'"),
    ],
    ids=["hash", "file", "text", "syntax"],
)
def test_a_patch_that_does_not_fit_is_an_error_and_no_verdict(go_case, tmp_path, fault, message):
    folder, call = go_case
    edit_case(folder, arms={"before": {"patches": [NEVER_EVICTS | fault]}, "after": {}})
    assert call(*ONCE).returncode == 4
    (failure,) = failures(tmp_path)
    assert (failure["arm"], failure["reason"]) == ("before", "could not be built")
    assert message in failure["log_tail"]
    assert comparisons(tmp_path)["my-case"]["verdict"] == "error"


@pytest.mark.network
@pytest.mark.workflow
def test_a_module_that_differs_from_its_lock_is_refused(go_case, tmp_path):
    folder, call = go_case
    lock = json.loads((folder / "locks/go.json").read_text())
    lock["go"][0]["sum"] = "h1:" + "A" * 43 + "="
    (folder / "locks/go.json").write_text(json.dumps(lock))
    assert call(*ONCE).returncode == 4
    assert "checksum mismatch" in failures(tmp_path)[0]["log_tail"]


@pytest.mark.network
def test_a_python_cannot_stand_in_for_go(go_case):
    done = go_case[1]("run", "--python", f"after={sys.executable}")
    assert done.returncode == 2
    assert "needs its locked tools" in done.stderr


@pytest.mark.workflow
@pytest.mark.weekly
def test_a_build_is_made_once_and_again_when_a_file_changes(locked_case, tmp_path):
    folder, tally = locked_case(tmp_path / "repros/case"), tmp_path / "tally"
    script = 'echo >> "$0"; echo $LEAKLAB_TARGET > "$LEAKLAB_BUILT/made"'
    environments = YAML(typ="safe").load(folder / "case.yaml")["environments"]
    build = {"command": ["sh", "-c", script, str(tally)]}
    write_case(folder, READS_THE_BUILD, environments=environments, build=build)
    for change, builds in (("", 1), ("", 1), ("# edited\n", 2)):
        with (folder / "repro.py").open("a") as source:
            source.write(change)
        assert leaklab(*ONCE, "--force", cwd=tmp_path).returncode == 0
        assert len(tally.read_text()) == builds
    for path in (tmp_path / "reports").rglob("*.json"):
        assert str(tmp_path) not in path.read_text()


@pytest.mark.workflow
@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo no compiler; exit 3", "no compiler\nThe build, sh -c"),
        ("true", "left nothing in $LEAKLAB_BUILT"),
        ("sleep 60", "2 s"),
    ],
    ids=["fails", "makes nothing", "hangs"],
)
def test_a_failed_build_is_tried_once_and_gives_its_log(locked_case, tmp_path, script, message):
    build = {"command": ["sh", "-c", script], "limits": {"time": "2s"}}
    edit_case(locked_case(tmp_path / "repros/case"), build=build)
    done = leaklab(*ONCE, cwd=tmp_path)
    assert (done.returncode, done.stdout.count(": building")) == (4, 1)
    assert [message in failure["log_tail"] for failure in failures(tmp_path)] == [True, True]


@pytest.mark.workflow
def test_an_own_interpreter_builds_too_and_from_a_script_saved_on_windows(tmp_path):
    build = {"command": ["sh", "build.sh"]}
    script = write_case(tmp_path / "repros/case", READS_THE_BUILD, build=build) / "build.sh"
    text = 'set -eu\necho $LEAKLAB_TARGET > "$LEAKLAB_BUILT/made"\n'
    script.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert leaklab(*ONCE, cwd=tmp_path).returncode == 0
    assert comparisons(tmp_path)["case"]["verdict"] == "not-reproduced"
