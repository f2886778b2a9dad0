"""`leaklab judge`. The curves here are made up: they test reading, and no bug."""

import json
import random
from datetime import datetime, timedelta

import pytest
from small_cases import answer, leaklab

from leaklab.curves.judging import judge_files
from leaklab.curves.model import ReadOptions
from leaklab.errors import InputError

MIB, START = 2**20, 1_790_000_000
# From apache/tvm issue 7399, in MiB: before the first build, and after each of five.
TVM_7399 = (235, 907, 1153, 1273, 1386, 1490)


def levels(rate=0.5, count=200):
    """Seconds and MiB."""
    noise = random.Random(1)
    return [(2 * n, 1100 + rate * 2 * n + noise.uniform(0, 0.3)) for n in range(count)]


def lines(head, row, points=None):
    return "\n".join([head, *(row(t, m) for t, m in points or levels())]) + "\n"


def clock(seconds, form):
    return (datetime(2026, 2, 1, 23, 58) + timedelta(seconds=seconds)).strftime(form)


def prometheus(*series):
    result = [
        {
            "metric": {"__name__": "process_resident_memory_bytes", "pod": pod},
            "values": [[START + t, str(round(m * MIB))] for t, m in points],
        }
        for pod, points in series
    ]
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}})


def german(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


FORMS = {
    "plain": lines("time,rss_bytes", lambda t, m: f"{t},{m * MIB:.0f}"),
    "no header": lines("", lambda t, m: f"{START + t} {m * MIB:.0f}"),
    "title, semicolons, decimal commas": lines(
        "Speicher, Server 2\n;\nDate;CPU %;RSS (MiB)",
        lambda t, m: f"{clock(t, '%d.%m.%Y %H:%M:%S')};3,5;{german(m)}",
    ),
    "units in cells": lines(
        'sep=,\n"Time","api-7"',
        lambda t, m: f'{clock(t, "%F %T")},"{f"{m:,.1f} MiB" if t % 4 else f"{m / 1024:.5f} GiB"}"',
    ),
    "tabs, newest first, milliseconds": lines(
        "Timestamp\tVSZ_KiB\tRSS_KiB",
        lambda t, m: f"{(START + t) * 1000}\t9999999\t{m * 1024:.0f}",
        levels()[::-1],
    ),
    "past midnight": lines("time  pid  mem", lambda t, m: f"{clock(t, '%T')}  71  {m:.1f}Mi"),
    "markdown": lines("| min | memoryMiB |\n|---|---|", lambda t, m: f"| {t / 60:.5f} | {m:.2f} |"),
    "mprof": lines("CMDLINE python a.py", lambda t, m: f"MEM {m:.6f} {START + t:.4f}"),
    "psrecord": lines(
        "# Elapsed time   CPU (%)     Real (MB)   Virtual (MB)",
        lambda t, m: f"{t:12.3f} {99:12.3f} {m:12.3f} {9000:12.3f}",
    ),
    "psrecord's csv": lines(
        "elapsed_time,nproc,cpu,mem_real,mem_virtual", lambda t, m: f"{t},1,99.0,{m},9000.0"
    ),
    "prometheus": prometheus(("a", levels())),
    "log": lines(
        "started", lambda t, m: f"{clock(t, '%F %T')},123 INFO 7 jobs, rss={m:.1f}MiB\nok"
    ),
}


@pytest.fixture
def judge(tmp_path):
    def judge(*texts, encoding="utf-8", **reading):
        paths = [tmp_path / f"{name}.txt" for name in "ab"[: len(texts)]]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(
                text, encoding=encoding, newline="\r\n" if encoding != "utf-8" else "\n"
            )
        return judge_files(paths, ReadOptions(**reading)).as_json()

    return judge


def per_second(found):
    return found["rate"]["per_step"] / found["seconds_per_step"] / MIB


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_one_curve_gives_its_rate(judge, form, encoding):
    found = judge(FORMS[form], encoding=encoding)
    assert (found["verdict"], found["resource"]) == ("leak", "rss")
    assert per_second(found) == pytest.approx(0.5, rel=0.01)
    assert "RSS alone cannot tell" in found["reason"]


@pytest.mark.parametrize("match", [r"cpu (\d+)", "cpu", r"(\d+): cpu (\S+) KiB"])
def test_a_pattern_picks_one_of_a_logs_sizes(judge, match):
    log = lines("", lambda t, m: f"step {t // 2}: cpu {m * 1024:.0f} KiB, gpu 5 GiB")
    with pytest.raises(InputError, match=r"a\.txt: has several kinds of size.*--match"):
        judge(log)
    assert judge(log, match=match)["rate"]["per_step"] == pytest.approx(MIB, rel=0.01)


@pytest.mark.parametrize("match", [None, "now ([0-9.]+)"])
def test_an_exact_log_is_judged_at_its_own_precision_and_its_peak_is_passed_over(judge, match):
    log = [
        f"epoch {n}: peak {4 + n / 9e4:.6f}MB now {1 + n / 9e4:.6f}MB" for n in range(0, 700, 50)
    ]
    found = judge("\n".join(log), match=match)
    assert "leaks 11.1 bytes per epoch" in found["reason"]


def table(points):
    return lines("seconds,RSS MiB", lambda t, m: f"{t},{m:.2f}", points)


def repeated(points, times, gap=0):
    length = points[-1][0] + 2 + gap
    return [(t + n * length, m) for n in range(times) for t, m in points]


@pytest.mark.parametrize(
    "text",
    [
        table(levels()) + table(levels()),
        table(repeated(levels(), 2)),
        table([(-2, 1), *repeated(levels(), 2)]),
        table(repeated(levels(), 5, gap=30)),
        prometheus(("a", levels()), ("b", [(t + 400, m) for t, m in levels()])),
    ],
    ids=["the clock starts again", "only a fall", "from its very start", "gaps", "another pod"],
)
def test_a_restart_does_not_hide_a_leak(judge, text):
    found = judge(text)
    assert (found["verdict"], "restart" in found["reason"]) == ("leak", True)
    assert per_second(found) == pytest.approx(0.5, rel=0.01)


def test_a_sawtooth_is_not_taken_for_restarts_unasked(judge):
    text = table(repeated(levels(count=30), 12))
    verdicts = [judge(text, restarts=said)["verdict"] for said in (None, True, False)]
    assert verdicts == ["inconclusive", "leak", "no-leak"]


def test_round_figures_promise_no_more_than_they_show(judge):
    found = judge(lines("step,memory", lambda t, m: f"{t // 2},1.2 GB"))
    assert found["verdict"] == "no-leak"
    assert found["detectable_per_step"] > 10**8 / 200


def test_two_files_at_different_paces_give_the_verdict_on_a_fix(judge):
    assert judge(FORMS["mprof"], table(levels(0)[::2]))["verdict"] == "fixed"
    assert judge(FORMS["mprof"], table(levels(0.1)[::2]))["share_removed"] == pytest.approx(
        0.8, 0.02
    )


@pytest.mark.parametrize(
    ("text", "reading", "message"),
    [
        ("", {}, "is empty"),
        ("PK\0\0", {}, "is no text"),
        ("hello\nworld", {}, "has no table"),
        ("time,rss\n1,200\n2,300", {}, "does not give the unit of 'rss'. Give it"),
        ("time,rss_mb\n1,200", {}, "fewer than two samples"),
        (
            "t,api (MB),db (MB)\n1,2,3\n2,3,4",
            {},
            r"'api \(MB\)', 'db \(MB\)'. Name one with --column",
        ),
        ("t,pid,rss_mb\n1,7,2\n1,8,3\n2,7,2\n2,8,3", {}, "several processes"),
        ("time,rss_mb\nsoon,1\nlater,2", {}, "times like 'soon'"),
        (FORMS["plain"], {"column": "heap"}, "no column with 'heap'"),
        (FORMS["plain"], {"unit": "pages"}, "--unit pages: is no unit"),
        (FORMS["log"], {"match": "("}, "no regular expression"),
        (FORMS["log"], {"match": "heap"}, "no line with 'heap'"),
        ('{"data": {"result": [{"value": [1, "2"]}]}}', {}, "not the JSON of a Prometheus range"),
        (prometheus(("a", levels()), ("b", levels())), {}, "2 series at once.*--column"),
    ],
    ids=range(14),
)
def test_bad_input_names_its_cause(judge, text, reading, message):
    with pytest.raises(InputError, match=message):
        judge(text, **reading)


def test_five_builds_of_tvm_get_a_chart_and_no_more_than_they_show(tmp_path, visit):
    first, *rest = TVM_7399
    log = [
        f"Used Memory before build: {first} MB",
        *(f"Used Memory after build: {m} MB" for m in rest),
    ]
    (tmp_path / "tvm.log").write_text("\n".join(log))
    done = leaklab("judge", "tvm.log", "--unit", "MiB", "--html", "tvm.html", cwd=tmp_path)
    assert done.returncode == 3
    assert "ran 5 steps, and a verdict needs 8" in done.stdout
    assert "by 112 MiB per step in its later half" in done.stdout
    assert "█  tvm.log: 235 MiB to 1490 MiB" in done.stdout
    assert visit(tmp_path / "tvm.html").locator(".chart.steps .mark-line path").count() == 1


def test_the_json_is_that_of_check_whose_own_samples_can_be_read(tmp_path):
    (tmp_path / "a.py").write_text("kept = []\ndef step(): kept.append(b'x' * 2**17)")
    checked = answer("check", "a.py", "--steps", 200, "--csv", "a.csv", cwd=tmp_path)
    judged = answer("judge", "a.csv", cwd=tmp_path)
    assert judged.keys() == checked.keys()
    assert judged["rate"]["per_step"] == pytest.approx(checked["rate"]["per_step"], rel=0.05)
    assert answer("judge", "gone.csv", cwd=tmp_path)["exit"] == 2
