"""`pytest --leaks`, on a suite with no marks."""

import json

import pytest

pytestmark = pytest.mark.slow

SUITE = '''
    import logging, os, unittest, warnings
    import pytest

    kept, calls = [], []

    @pytest.fixture(scope="module")
    def wide():
        return {}

    @pytest.fixture
    def rows(wide):
        return []

    def test_keeps():
        kept.append(bytes(4055))

    def test_uses_fixtures(rows, tmp_path, monkeypatch, caplog, capsys, record_property):
        """
        >>> len(bytes(3))
        3
        """
        rows.append(bytes(9000))
        assert len(rows) == 1
        (tmp_path / "new").mkdir()
        monkeypatch.setenv("A", "b")
        logging.warning("logged"), print("printed"), warnings.warn("warned")
        record_property("a", 1)

    class TestClass:
        def test_has_a_new_instance(self):
            assert not vars(self)
            self.data = bytes(9000)

    class Old(unittest.TestCase):
        def test_unittest(self):
            self.assertTrue(bytes(9))

    def test_only_once():
        assert "once" not in calls
        calls.append("once")

    def test_crashes_the_second_time():
        if "crash" in calls:
            os._exit(7)
        calls.append("crash")

    def test_after_the_crash():
        assert not os.environ.get("OPEN") or os.open(os.devnull, 0)

    def test_skipped():
        pytest.skip()
'''


def test_leaks_are_ranked_doubts_are_shown_and_a_baseline_fails_only_new_ones(
    pytester, monkeypatch
):
    pytester.makepyfile(test_it=SUITE)
    result = pytester.runpytest_subprocess("--leaks", "--doctest-modules")
    assert result.ret == 1
    result.assert_outcomes(passed=8, skipped=1)
    result.stdout.fnmatch_lines(
        [
            "leaklab: suspect 1 of 1, *",
            "  1. 4* KiB per call * test_it.py::test_keeps",
            "*held by test_it.kept (list), which is never trimmed",
            "  ?  test_it.py::test_only_once fails when it is run again: *assert 'once' not in*",
            "  ?  test_it.py::test_crashes_the_second_time * exited with status 7",
            "Tests: 1 leaking, 2 inconclusive, 0 cleared by a close look, 5 not suspected, "
            "1 not measured*",
        ]
    )

    flags = ("--leaks-baseline=leaks.json", "-k", "keeps or after")
    assert pytester.runpytest_subprocess(*flags, "--leaks-update", "--leaks-time=0").ret == 0
    saved = json.loads((pytester.path / "leaks.json").read_text())
    assert [*saved["leaks"]] == ["test_it.py::test_keeps"]
    assert pytester.runpytest_subprocess(*flags).ret == 0
    monkeypatch.setenv("OPEN", "1")
    result = pytester.runpytest_subprocess(*flags, "-n1")
    assert result.ret == 1
    result.stdout.fnmatch_lines(
        ["  1. 1 descriptor per call*", "Tests: 1 *, 1 as in the baseline."]
    )


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--leaks-baseline=gone.json", "*gone.json: No such file*--leaks-update*"),
        ("--leaks-baseline=test_it.py", "*test_it.py: is no baseline of leaks*"),
        ("--leaks-time=soon", "*'soon' is not a duration*"),
    ],
)
def test_bad_input_is_refused_before_any_test(pytester, flag, message):
    pytester.makepyfile(test_it="def test_it(): pass")
    result = pytester.runpytest_subprocess("--leaks", flag)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([message])


def test_a_first_pass_that_cannot_start_is_no_success(pytester):
    pytester.makeconftest("import os; assert 'LEAKLAB_FD' not in os.environ, 'one at a time'")
    pytester.makepyfile(test_it="def test_it(): pass")
    result = pytester.runpytest_subprocess("--leaks")
    assert result.ret == pytest.ExitCode.INTERNAL_ERROR
    result.stdout.fnmatch_lines(["*so none was checked*", "*one at a time*"])
