"""Judge one recorded curve, or one from before a fix and one from after it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from leaklab.curves.model import Curve, ReadOptions
from leaklab.curves.reading import read_curve
from leaklab.curves.restarts import Segments, segments_of
from leaklab.curves.results import run_of
from leaklab.errors import InputError
from leaklab.experiment.model import Metric
from leaklab.scripts.result import ScriptArm, ScriptResult
from leaklab.store.samples import Sample
from leaklab.units import StepWording, amount, counted
from leaklab.verdict.growth.series import Series
from leaklab.verdict.growth.trend import EXACT_BYTES, MIN_STEPS, PAGES_BYTES
from leaklab.verdict.judge import Judge
from leaklab.verdict.model import ArmRuns, ArmVerdict

MAX_SAMPLES = 2000
RSS_ALONE = (
    "A curve of RSS alone cannot tell a leak from fragmentation or from a cache that is still "
    "filling, and hides a leak that reuses freed memory, is never touched or is swapped out."
)


@dataclass(frozen=True)
class _File:
    path: Path
    curve: Curve
    pieces: Segments

    @property
    def pace(self) -> float:
        """From one sample to the next, as a rule."""
        moves = np.concatenate([np.diff(run.x) for run in self.pieces.runs])
        return float(np.median(moves[moves > 0])) if (moves > 0).any() else 1


def judge_files(paths: Sequence[Path], reading: ReadOptions) -> ScriptResult:
    """Read one or two files, and return the verdict on their curves."""
    files = [_read(path, reading) for path in paths]
    if len({file.curve.is_timed for file in files}) > 1:
        raise InputError(
            f"Of {paths[0]} and {paths[1]}, one goes by the clock and one by steps. "
            "Record both the same way."
        )
    tick_s = float(f"{min(file.pace for file in files):.3g}") if files[0].curve.is_timed else None
    wording = StepWording(files[0].curve.step_name, tick_s)
    names = ("before", "after") if paths[1:] else ("check",)
    judged = [_judge(file, name, wording, reading) for file, name in zip(files, names, strict=True)]
    arms = tuple(
        ScriptArm(arm.name if paths[1:] else path.name, arm.runs, verdict)
        for (arm, verdict), path in zip(judged, paths, strict=True)
    )
    pair = Judge(Metric(wording=wording)).pair(*judged[0], *judged[1]) if paths[1:] else None
    notes = [note for file in files for note in _notes(file, wording)]
    if pair:
        notes.append("The verdict holds only if both had the same load.")
    return ScriptResult(paths[0].name, wording, arms, pair, notes=(*notes, RSS_ALONE))


def _read(path: Path, reading: ReadOptions) -> _File:
    try:
        curve = read_curve(path, reading)
        return _File(path, curve, segments_of(curve, cut_at_falls=reading.restarts is not False))
    except InputError as error:
        raise InputError(
            str(error) if str(error).startswith("--") else f"{path}: {error}"
        ) from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check it.") from None


def _judge(
    file: _File, name: str, wording: StepWording, reading: ReadOptions
) -> tuple[ArmRuns, ArmVerdict]:
    def judged(pieces: Segments) -> tuple[ArmRuns, ArmVerdict]:
        runs = (run_of(_samples(p, wording), name, at) for at, p in enumerate(pieces.runs, 1))
        arm = ArmRuns(name, tuple(runs), precision_bytes=_precision_bytes(file.curve))
        return arm, Judge(Metric(wording=wording)).arm(arm)

    arm, verdict = judged(file.pieces)
    if file.pieces.is_doubtful and reading.restarts is None:
        uncut = judged(segments_of(file.curve, cut_at_falls=False))[1]
        if uncut.verdict != verdict.verdict:
            falls = counted(file.pieces.bare_falls, "time")
            reason = (
                f"falls back {falls}, as a restart or a collector would make it. "
                f"Give --restarts or --no-restarts; between the falls it {verdict.reason}"
            )
            verdict = replace(verdict, verdict="inconclusive", reason=reason, families=())
    return arm, verdict


def _precision_bytes(curve: Curve) -> float:
    """The kernel counts in KiB. Figures that move by less come from an allocator's own account."""
    values, rounding_bytes = curve.sizes.values, curve.sizes.resolution_bytes
    moves = np.diff(values[np.isfinite(values)])
    off_by_bytes = np.abs(moves - np.round(moves / 1024) * 1024)
    is_exact = (off_by_bytes > 2 * rounding_bytes + 2).mean() > 1 / 4
    return EXACT_BYTES if is_exact else max(PAGES_BYTES, rounding_bytes)


def _samples(piece: Series, wording: StepWording) -> list[Sample]:
    steps, first = np.unique(np.round(piece.x / (wording.tick_s or 1)), return_index=True)
    # Unevenly, so that thinning cannot keep time with a cycle in the curve.
    chance = np.random.default_rng(0).random(len(steps)) * len(steps)
    chance[[0, -1]] = 0
    return [
        Sample(
            float(piece.x[at]) if wording.tick_s else 0,
            "step" if step else "ready",
            int(step),
            {"rss_bytes": round(piece.y[at])},
        )
        for step, at in zip(steps[chance < MAX_SAMPLES], first[chance < MAX_SAMPLES], strict=True)
    ]


def _notes(file: _File, wording: StepWording) -> Iterator[str]:
    pieces, curve, name = file.pieces, file.curve, file.path.name
    first, *_ = pieces.runs
    if 3 < len(first) <= MIN_STEPS:
        later = first[(len(first) - 1) // 2 :]
        pace = wording.rate(later.rise / later.span * (wording.tick_s or 1)) if later.span else ""
        if pace and (np.diff(first.y) > 0).all():
            yield (
                f"{name} rises at every sample, from {amount(first.y[0])} to "
                f"{amount(first.y[-1])}, and by {pace} in its later half: a warm-up can too."
            )
    if pieces.restarts:
        how = ", told only by a fall back to the start" if pieces.bare_falls else ""
        short = f", without {counted(pieces.left_out, 'short one')}" if pieces.left_out else ""
        yield (
            f"{name} has {counted(pieces.restarts, 'restart')}{how}, and each run is judged "
            f"apart{short}.{' If a collector made the falls, give --no-restarts.' if how else ''}"
        )
    yield f"Read from {name}: {curve.what}, in {curve.sizes.unit}."
