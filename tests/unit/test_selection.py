"""The archive's contents, and the words that select cases."""

from collections import Counter

import pytest
from small_cases import ARCHIVE, ROOT, write_case

from leaklab.environments.lockfile import read_lock
from leaklab.errors import InputError
from leaklab.experiment.cases.archive import load_cases


@pytest.fixture(scope="module")
def archive():
    return load_cases([str(ROOT / "repros")])


def names(*words):
    return [folder.name for folder in load_cases(words)]


def test_every_archived_case_has_current_locks_without_addresses(archive):
    assert len(archive) == len(ARCHIVE)
    for folder in archive:
        for name in folder.case.environments:
            assert read_lock(folder, name).conda
        locks = set((folder.path / "locks").iterdir())
        assert locks == set(map(folder.lock_path, folder.case.environments))
        assert not any("://" in lock.read_text() for lock in locks)


def test_every_archived_case_can_be_found_cited_and_audited(archive):
    for folder in archive:
        case = folder.case
        assert case.library and case.kind and case.bug.url, folder.name
        assert all(comparison.expected for comparison in case.comparisons.values()), folder.name


def test_the_archive_is_broad(archive):
    cases = [folder.case for folder in archive if not folder.case.retired]
    released = [
        [each.expected for each in case.comparisons.values() if each.evidence == "released"]
        for case in cases
    ]
    kinds = Counter(case.kind for case in cases)
    assert len(cases) >= 60
    assert sum(map(bool, released)) >= 20
    assert sum("reduced" in expected for expected in released) >= 2
    assert sum("numerical" in case.tags for case in cases) >= 12
    assert max(Counter(case.library for case in cases).values()) <= 3
    assert len(kinds) == 8 and kinds["not-a-leak"] >= 3


def test_the_five_first_cases_run_unasked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tvm = ["tvm-cuda-oom", "tvm-param-retention", "tvm-rebuild-leak"]
    assert names() == ["gotch-goroutine-leak", "torch-jit-trace-leak", *tvm]
    assert names("TVM") == tvm


def test_words_select_by_name_tag_library_kind_and_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_case(tmp_path / "repros/a", tags=["Nightly"], library="Our Lib")
    write_case(tmp_path / "repros/b", tags=["nightly", "a"], kind="Cache")
    write_case(tmp_path / "team/repros/c")
    assert names() == names("ALL") == names("nightly") == ["a", "b"]
    assert names("a") == names("our lib") == ["a"]
    assert names("cache", "b") == ["b"]
    assert names("team") == names("team/repros") == ["c"]
    assert names("ujson") == ["ujson-big-integers", "ujson-failed-write"]
    with pytest.raises(
        InputError, match="no case, tag or folder 'nightyl'; did you mean 'nightly'"
    ):
        names("nightyl")
    write_case(tmp_path / "repros/d", tags=["default"])
    assert (names(), names("all")) == (["d"], ["a", "b", "d"])
