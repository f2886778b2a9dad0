import pytest

from leaklab.environments.cache import cache_root

CACHE = str(cache_root())  # pytester moves the home folder
CLIENT = """
    import pytest

    class Client:
        def __init__(self):
            self.log = []

        def get(self, size):
            self.log += [bytearray(size)] if size else []

    @pytest.fixture
    def client():
        return Client()
"""


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.setenv("LEAKLAB_CACHE", CACHE)

    def run(source, *flags):
        pytester.makeconftest(CLIENT)
        pytester.makepyfile(test_it=source)
        return pytester.runpytest_subprocess("--strict-markers", "-rs", *flags)

    return run


@pytest.mark.network
def test_a_failure_shows_the_rate_a_curve_and_the_stack_also_under_xdist(run, pytester):
    source = """
        import pytest

        @pytest.mark.no_leak(steps=2000)
        @pytest.mark.parametrize("size", [0, 4000])
        def test_get(client, size):
            client.get(size)
    """
    result = run(source, "-n2", "--junitxml=report.xml")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(
        [
            "Leak: test_get?4000? leaks 3.9* KiB per call, held by fixture client.log*",
            "▁*█  Live heap: +* MiB in 2,000 calls",
            "1. 3.9* KiB per call (100%) in get (conftest.py:8)",
            "*from test_get (test_it.py:6)",
            "*held by fixture client.log (list) > bytearray",
        ]
    )
    assert 'value="test_get[0] shows no leak' in (pytester.path / "report.xml").read_text()


@pytest.mark.network
def test_an_allowed_rate_is_for_memory_and_not_for_handles(run):
    source = """
        import os, pytest

        pytestmark = pytest.mark.no_leak(steps=200, allow="2 KiB")

        def test_within(client):
            client.get(1000)

        @pytest.mark.no_leak(allow=500)
        def test_beyond(client):
            client.get(1000)

        def test_handle():
            os.open(os.devnull, os.O_RDONLY)
    """
    result = run(source)
    result.assert_outcomes(passed=1, failed=2)
    result.stdout.fnmatch_lines(
        [
            "Leak: test_beyond * 500 bytes per call are allowed.",
            "1 descriptor per call: file /dev/null",
        ]
    )


@pytest.mark.slow
def test_what_pytest_keeps_of_each_call_is_no_leak(run, pytester):
    source = """
        import logging, unittest, warnings, pytest

        pytestmark = pytest.mark.no_leak(steps=600)

        def test_plain():
            print("x" * 1000)
            logging.error("x" * 1000)
            warnings.warn("x" * 1000, DeprecationWarning)

        def test_fixtures(capsys, caplog, recwarn, monkeypatch, tmp_path, record_property):
            test_plain()
            monkeypatch.setenv("SETTING", "x" * 1000)
            record_property("name", bytes(1000))
            (tmp_path / "folder").mkdir()
            assert len(caplog.records) == len(recwarn) == 1

        class TestOld(unittest.TestCase):
            def test_it(self):
                for number in range(2):
                    with self.subTest(number):
                        test_plain()
    """
    run(source, "--log-file=log.txt").assert_outcomes(passed=3)
    assert len((pytester.path / "log.txt").read_text().splitlines()) == 4


@pytest.mark.slow
def test_the_default_budget_waits_for_a_cache_to_fill_and_fixtures_are_torn_down(run, pytester):
    source = """
        import functools, itertools, time, pytest

        cached, numbers = functools.lru_cache(2000)(lambda _: bytes(999)), itertools.count()

        @pytest.fixture
        def server():
            yield
            time.sleep(1)
            with open("stopped", "a") as file:
                file.write("x")

        @pytest.mark.no_leak
        def test_cache(server):
            cached(next(numbers))
    """
    run(source).assert_outcomes(passed=1)
    assert (pytester.path / "stopped").read_text() == "xx"


@pytest.mark.slow
def test_what_gives_no_verdict_never_passes(run):
    source = """
        import pytest

        @pytest.mark.no_leak
        def test_works_once(client):
            client.get(1)
            assert len(client.log) == 1

        @pytest.mark.no_leak
        def test_fails_anyway():
            assert 1 == 2

        @pytest.mark.no_leak(steps=3)
        def test_too_short():
            pass

        @pytest.mark.no_leak(allow="lots")
        def test_bad_size():
            pass

        @pytest.mark.no_leak(alow=1)
        def test_bad_keyword():
            pass
    """
    result = run(source)
    result.assert_outcomes(failed=4, skipped=1)
    result.stdout.fnmatch_lines(
        [
            "No verdict on leaks: * in step 2. *again and again with the same fixtures*",
            "E*assert 1 == 2",
            "no_leak, allow: 'lots' is not a size*",
            "no_leak takes only the keywords allow, budget, steps, memory*",
            "leaklab: test_it.py::test_too_short: Inconclusive: *",
            "SKIPPED *Inconclusive: test_too_short ran 3 calls*",
        ]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("marker", "flags"), [("", []), ("@pytest.mark.no_leak", ["--no-leaklab"])]
)
def test_unused_it_imports_next_to_nothing(run, marker, flags):
    source = f"""
        import sys, pytest

        {marker}
        def test_modules():
            ours = {{name for name in sys.modules if name.startswith(("leaklab", "numpy"))}}
            assert ours == {{"leaklab", "leaklab.errors", "leaklab.plugin"}}
    """
    run(source, *flags).assert_outcomes(passed=1)
