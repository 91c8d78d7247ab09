"""Checks for a forecast unlike the fitted runs, which is refused or gets a wider band."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from lrplan.core import Note, ScheduleError, rate_label
from lrplan.forecast._history import Floats, RateHistory, Steps

PEAK_TOLERANCE = 1.05
"""Peaks within this factor of each other count as the same."""
USE_PEAK = "To choose a peak, use lrplan peak, or best_peak in Python."
RISES_AGAIN = Note(
    "The rate rises again after it has fallen, which the laws were hardly tried on, so the band is "
    "wider.",
    "rises-again",
)
_FAR_HORIZON = 4
_PEAK_ERROR = 0.05
_WARMUP_ERROR = 3e-3
_WARMUP_SHARE_ERROR = 0.02
_EARLY_ERROR = 0.1


def require_same_peak(peak: float, fitted: float) -> None:
    """Refuse another peak. At twice or half of theirs, the laws miss by ten times their band."""
    if not fitted / PEAK_TOLERANCE < peak < fitted * PEAK_TOLERANCE:
        raise ScheduleError(
            f"The schedule peaks at {rate_label(peak)}, the runs at {rate_label(fitted)}. A law of "
            "one peak cannot forecast another. Leave the peak out to take theirs, or add runs at "
            f"two more peaks. {USE_PEAK}",
            key="peak",
        )


def require_enough_warmup(warmup: int, fitted: int) -> None:
    """Refuse a much shorter warm-up. It can make a run diverge, and no band would hold that."""
    if fitted > max(2 * warmup, warmup + 20):
        raise ScheduleError(
            f"The warm-up lasts {warmup:,} steps and the runs' {fitted:,}. They cannot tell "
            f"whether so short a one diverges. Give the schedule warmup={fitted}.",
            key="warmup",
        )


def error_of_setup(history: RateHistory, rows: Steps, warmup: int, first_step: int) -> Floats:
    """Return the deviation from a peak or warm-up that is a little off, and at early steps."""
    peak = _PEAK_ERROR * math.log(max(history.shares.max(), 1 / PEAK_TOLERANCE))
    ratio = math.log((history.warmup + 20) / (warmup + 20))
    longer = _WARMUP_SHARE_ERROR * np.minimum(abs(history.warmup - warmup) / (rows + 1), 1)
    early = np.log(np.maximum(max(first_step, history.warmup) / (rows + 1), 1))
    variance = peak**2 + (_WARMUP_ERROR * ratio) ** 2 + longer**2
    error: Floats = np.sqrt(variance + (_EARLY_ERROR * early * (1 + early)) ** 2)
    return error


def notes_on(
    history: RateHistory, rows: Steps, warmup: int, steps: tuple[int, int]
) -> Iterator[str]:
    """Yield the reasons for a wide band. `steps` are the first and last fitted steps."""
    length = len(history.shares)
    if history.rises_again:
        yield RISES_AGAIN
    yield from horizon_notes(length, steps[1])
    if length - 1 > history.warmup > max(2 * warmup, warmup + length / 50):
        yield (
            f"The warm-up lasts {history.warmup:,} steps and the runs' {warmup:,}, so the band is "
            "wider."
        )
    if (first := int(rows.min())) < steps[0] / 2:
        yield (
            f"The law does not describe the first steps of a run, such as step {first:,}, so the "
            "band is very wide there."
        )


def horizon_notes(length: int, last_step: int) -> Iterator[str]:
    """Yield a note if a run is far longer than the longest fitted one, which ends at this step."""
    if (times := length / (last_step + 1)) > _FAR_HORIZON:
        yield (
            f"The horizon of {length:,} steps is {times:,.1f} times the longest run. A longer run "
            "would narrow the band."
        )
