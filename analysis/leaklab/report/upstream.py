"""Read our figures in the way that upstream read its own."""

from dataclasses import dataclass

import pandas as pd

from leaklab.experiment.cases.model import Figure
from leaklab.store.samples import phase_label
from leaklab.tables.findings import JudgedCell
from leaklab.tables.samples import at_steps

FAR_APART = 0.25


@dataclass(frozen=True)
class UpstreamFigure:
    figure: Figure
    ours: float | None
    """The mean over runs, if any got that far."""
    difference: float | None
    """As a share of upstream's figure; only the faithful scale is comparable."""

    @property
    def far_apart(self) -> bool:
        return self.difference is not None and abs(self.difference) > FAR_APART


def upstream_figures(judged: JudgedCell) -> list[UpstreamFigure]:
    """Set each figure that the case reports beside ours."""
    cell = judged.stored.cell
    rows = []
    for figure in cell.definition.reported:
        ours = _ours(figure, judged.samples[figure.arm])
        comparable = ours is not None and cell.scale == "faithful"
        rows.append(
            UpstreamFigure(figure, ours, (ours or 0) / figure.value - 1 if comparable else None)
        )
    return rows


def _ours(figure: Figure, samples: pd.DataFrame) -> float | None:
    rows = (
        samples[samples["phase"] == phase_label(figure.phase)]
        if figure.phase
        else at_steps(samples)
    )

    def level(step: int) -> "pd.Series[float]":
        return rows[rows["step"] == step].groupby("repeat")[figure.counter].max()

    values = level(figure.step)
    if figure.since_step is not None:
        values = (values - level(figure.since_step)) / (figure.step - figure.since_step)
    return float(values.mean()) if values.notna().any() else None
