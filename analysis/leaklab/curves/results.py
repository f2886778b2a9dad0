"""Wrap samples that no run of leaklab's has made as a run, which the one judge takes."""

from collections.abc import Sequence

import leaklab
from leaklab.store.runs import Host, Run, RunRecord, timestamp
from leaklab.store.samples import Sample

UNKNOWN_HOST = Host("", 0, 0, "", "", "", ())


def run_of(samples: Sequence[Sample], arm: str, repeat: int = 1, host: Host = UNKNOWN_HOST) -> Run:
    """Return a finished run that has these samples."""
    record = RunRecord(
        leaklab=leaklab.__version__,
        case=arm,
        target="cuda" if any(sample.counters.get("gpu_bytes") for sample in samples) else "llvm",
        scale="quick",
        arm=arm,
        repeat=repeat,
        attempt=1,
        started=timestamp(),
        duration_s=round(samples[-1].time_s, 1) if samples else 0,
        status="finished",
        reason="",
        ready=bool(samples),
        steps=max((sample.step for sample in samples if sample.kind == "step"), default=0),
        outputs={},
        log_tail="",
        reproduction_sha256="",
        own_interpreter=True,
        host=host,
        packages=(),
    )
    return Run(record, samples)
