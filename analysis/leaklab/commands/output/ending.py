"""End a call of `snakemake` as `leaklab run` ends: with its verdicts, or with how to resume."""

import atexit
import os
import signal
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from leaklab.errors import EXIT_INTERRUPTED, HOW_TO_RESUME, LeaklabError

if TYPE_CHECKING:
    from leaklab.workflow.rules import Rules


def exit_when_interrupted(workflow: Any) -> None:
    """Snakemake would print a traceback, or an error for each job. Local jobs end with it."""

    def end(*_: object) -> None:
        is_scheduling = workflow.scheduler is not None
        if is_scheduling and (workflow.execution_settings.lock or not workflow.local_exec):
            raise KeyboardInterrupt  # it has a lock to remove, or a cluster's jobs to cancel
        with suppress(OSError):
            os.write(2, f"\nInterrupted. {HOW_TO_RESUME}\n".encode())
        os._exit(EXIT_INTERRUPTED)

    if workflow.is_main_process and signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        with suppress(ValueError):  # a program may run Snakemake on another thread
            signal.signal(signal.SIGINT, end)


def show_outcome_at_exit(workflow: Any, rules: "Rules") -> None:
    """`onsuccess` would not do. It is left out when nothing is to be done, and is not last."""

    def show() -> None:
        from leaklab.commands.output.report import show_outcome
        from leaklab.tables.outcomes import read_summary, restricted

        rules.stop_showing_progress()
        dag = workflow.dag
        if workflow.scheduler is None or workflow.dryrun or workflow.touch:
            return
        reports = [job for job in dag.jobs if str(rules.layout.index) in job.output]
        if any(dag.needrun(job) and not dag.finished(job) for job in reports):
            print(f"Stopped before the report was written. {HOW_TO_RESUME}", file=sys.stderr)
        elif reports:
            with suppress(LeaklabError):
                show_outcome(restricted(read_summary(rules.layout), rules.asked_for), rules.layout)

    if workflow.is_main_process and not rules.is_called_by_leaklab:
        atexit.register(show)
