"""The job that traces an arm, once its runs have shown a leak."""

import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path

import leaklab
from leaklab.environments import cache
from leaklab.errors import LeaklabError
from leaklab.files import write_atomically
from leaklab.measure.host import describe_host
from leaklab.measure.performing import PrepareFailed, staged
from leaklab.measure.result import Host
from leaklab.measure.run import site_of
from leaklab.measure.spec import RunSpec
from leaklab.report.records import TraceRecord, read_record
from leaklab.report.tidy import samples_of
from leaklab.trace.model import Trace
from leaklab.trace.run import extent_of, scrubbed, trace
from leaklab.verdict.judge import growth_question, judge_arm
from leaklab.verdict.model import ArmRuns
from leaklab.verdict.tables import at_steps


def make_trace(
    spec: RunSpec, runs: Sequence[Path], output: Path, say: Callable[[str], None]
) -> None:
    """Whatever happens to it is a result."""
    started, started_s = datetime.now(UTC), time.monotonic()
    case = spec.folder.case
    records = tuple(map(read_record, runs))
    arm = ArmRuns(spec.arm, records, samples_of(runs, records))
    found = Trace("none", "it showed no leak")
    if judge_arm(arm, growth_question(case.step_words)).verdict == "leak":
        say("tracing")
        steps = at_steps(arm.samples[arm.samples["repeat"] == 1])[["step", "time_s"]].itertuples(
            index=False
        )
        extent = extent_of(list(steps), case.scales[spec.scale].time_budget)
        try:
            with cache.in_use(), site_of(spec) as site, staged(spec.job, site) as (program, places):
                found = scrubbed(trace(program, extent, say), places)
        except (LeaklabError, PrepareFailed):
            found = Trace("none", "its environment or its input could not be made")
        say(f"traced in {time.monotonic() - started_s:.0f} s" if found.last_step else found.note)
    record = TraceRecord(
        leaklab=leaklab.__version__,
        started=started.isoformat(timespec="seconds"),
        reproduction_sha256=spec.folder.files_sha256,
        host=Host(**describe_host()),
        trace=found,
    )
    write_atomically(output, record.model_dump_json() + "\n")
