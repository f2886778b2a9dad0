"""Each ending names its cause, and its advice works."""

import re

import pytest
from small_cases import answer, write_script

KEEPS = "kept = []\ndef step(): kept.append(b'x' * {})"


@pytest.fixture
def check(tmp_path):
    def check(source, *flags, command="check"):
        return answer(command, write_script(tmp_path, source), *flags, cwd=tmp_path)

    return check


@pytest.mark.slow
@pytest.mark.parametrize("also", ["", "; len(b'y' * (len(kept) // 5 * 10**8)); time.sleep(0.1)"])
def test_a_step_that_keeps_the_same_up_to_the_memory_limit_leaks(check, also):
    found = check(f"import time\n{KEEPS.format('10**8')}{also}", "--memory=500MiB")
    assert (found["verdict"], found["exit"]) == ("leak", 1)
    assert found["rate"]["per_step"] == pytest.approx(10**8, rel=0.01)
    assert found["reason"].count("memory limit of 500 MiB") == 1
    assert "--budget" not in found["stderr"]


def test_its_fix_is_verified(check):
    source = "import os\n" + KEEPS.format("int(os.environ['N'])") + "; kept[-1] or kept.clear()"
    flags = ("--before=N=20000000", "--after=N=0", "--memory=120MiB", "--steps=200")
    assert check(source, *flags, command="verify")["verdict"] == "fixed"


def test_too_few_steps_name_the_limit_and_the_memory_that_decides(check):
    source = KEEPS.format("(20 << 20)")
    found = check(source, "--memory=64MiB")
    assert found["verdict"] == "inconclusive"
    assert found["reason"].endswith("it was stopped short of its memory limit of 64 MiB.")
    assert check(source, *re.search(r"--memory \w+", found["stderr"])[0].split())["steps"] >= 8


def test_a_bounded_cache_that_the_limit_cuts_short_is_no_leak(check):
    source = """
        import functools, itertools
        numbers, load = itertools.count(), functools.lru_cache(7)(lambda n: b"x" * (20 << 20))
        def step(): load(next(numbers))
    """
    found = check(source, "--memory=128MiB")
    assert (found["verdict"], "memory limit" in found["reason"]) == ("inconclusive", True)


def test_a_number_of_steps_is_not_helped_by_a_budget(check):
    assert check(KEEPS.format(900), "--steps=3")["stderr"].endswith("More --steps may decide it.\n")


@pytest.mark.slow
def test_a_step_that_hangs_is_told_once_with_where_it_stands(check):
    source = """\
        import ctypes, itertools
        numbers = itertools.count(1)
        def fetch():
            while True: ctypes.PyDLL(None).sleep(60)  # with the GIL
        def step():
            if next(numbers) == 5:
                fetch()
    """
    found = check(source, "--timeout=7")
    told = r"has been in step 5 for \d s, and no earlier step took over .* --timeout changes\.\n"
    where = r" +at fetch \(repro.py:4\)\n +from step \(repro.py:7\)"
    assert len(re.findall(told + where, found["stderr"])) == 1
    assert (found["exit"], "at fetch (repro.py:4)" in found["log_tail"]) == (4, True)


@pytest.mark.slow
def test_an_async_step_that_hangs_is_shown_at_its_await(check):
    source = "import asyncio\nasync def step():\n    await asyncio.Event().wait()"
    assert "from step (repro.py:3)" in check(source, "--timeout=3")["log_tail"]
