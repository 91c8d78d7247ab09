"""Fit a law to runs: choose its formulas, measure its errors, and note any doubts."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lrplan.core import Note, ScheduleError, bad_value, one_of, rate_label
from lrplan.forecast._calibration import Calibration, calibrate
from lrplan.forecast._doubts import PEAK_TOLERANCE, RISES_AGAIN, USE_PEAK
from lrplan.forecast._formula import Formula, Member
from lrplan.forecast._history import Floats
from lrplan.forecast._law import Law, warn
from lrplan.forecast._least_squares import FormulaFitter
from lrplan.forecast._logs import as_run
from lrplan.forecast._runs import MAX_RUNS, PastRun, PreparedRun, prepare_runs, without_duplicates
from lrplan.logs import runs_under

# Priors: the mean and deviation of each parameter.
_MULTI_POWER = {
    "alpha": (0.5, 0.3),
    "log_c": (5.56, 2),
    "log_beta": (-0.51, 1),
    "gamma": (0.6, 0.5),
}
_LOOSE = _MULTI_POWER | {"p": (1, 0.3)}
_TUNED = {
    "alpha": (0.5, 0.3),
    "log_c": (7.5, 1.5),
    "log_beta": (-2, 1),
    "gamma": (-0.3, 0.5),
    "p": (0.55, 0.1),
    "z": (0.2, 0.05),
    "S0": (0, 0.1),
}
_POOR_FIT = 0.01
"""A fit is poor if it misses its own runs by more than this share of the loss."""


def _ensemble(fitter: FormulaFitter) -> list[Member]:
    """Fit four formulas whose errors differ, so that their mean is better than each."""
    tuned = _tuned(fitter)
    late = fitter.robust(_LOOSE | {"z": (0, 0.3)}, 0.001, counts_warmup=True, late=True)
    return [
        Member(3, fitter.correlated(_TUNED, fitter.errors(tuned))),
        Member(2, tuned),
        Member(1, late),
        Member(1, fitter.robust(_LOOSE | {"S0": (0, 0.3), "rho": (1, 0.3)}, 0.001)),
    ]


def _tuned(fitter: FormulaFitter) -> Formula:
    return fitter.robust(_TUNED, 0.01)


def _multi_power(fitter: FormulaFitter) -> Formula:
    return fitter.robust(_MULTI_POWER, 1e-5, counts_warmup=True)


def fit(runs: Iterable[Any] | str | os.PathLike[str], law: str = "ensemble") -> Law:
    """Fit a law of the loss to runs of one model that differ only in their schedules.

    The runs usually share one peak. If they have three or more peaks, the law can also forecast
    the peaks between them.

    Args:
        runs: Each is `(schedule, steps, losses)`, where the loss at step n is measured after
            update n. A run may also be a log, as a path or from `read_log`, and its schedule is
            then identified from its rates. To state the schedule, pass `(schedule, log)`. A
            sweep's parent folder, alone or in the list, stands for all the runs in it.
        law: `"ensemble"`, or `"mpl"` for the Multi-Power Law of Luo et al. as a baseline.

    Raises:
        ScheduleError: If a run diverged, or there is too little data.
    """
    name = one_of("ensemble", "mpl")("law", law)
    given = _listed_runs(runs)
    if not given:
        raise ScheduleError("Too little data: there are no runs. Give two or three.")
    check_run_count(len(given))
    past, repeats = without_duplicates([as_run(run, number) for number, run in enumerate(given, 1)])
    groups = _by_peak(past)
    if len(groups) == 1:
        found = _fit_one_peak(past, name)
    elif len(groups) == 2:
        raise ScheduleError(
            f"The runs peak at {' and '.join(map(rate_label, groups))}. A law needs the runs of "
            f"one peak, or of three or more. {USE_PEAK}",
            key="peak",
        )
    else:
        found = _fit_several_peaks(groups, name)
    warn(notes := (*repeats, *found.notes))
    return replace(found, notes=notes)


def _listed_runs(runs: Any) -> list[Any]:
    """Return the runs as a list, in which each folder is replaced by the runs that it holds."""
    if isinstance(runs, (str, os.PathLike)):
        runs = [runs]
    if not isinstance(runs, Iterable):
        raise bad_value("runs", runs, "is not a list of runs. Put it in one.")
    listed: list[Any] = []
    for run in runs:
        if isinstance(run, (str, os.PathLike)):
            listed += [place.path for place in runs_under(Path(run))]
        else:
            listed.append(run)
    return listed


def _by_peak(runs: Sequence[PastRun]) -> dict[float, list[PastRun]]:
    """Group runs by their peak, in rising order."""
    groups: dict[float, list[PastRun]] = {}
    peaks = [float(run.schedule.values(run.steps.max() + 1).max()) for run in runs]
    if not min(peaks):
        raise ScheduleError(f"{runs[peaks.index(0)].name}: The rate is 0 throughout.")
    for peak, run in sorted(zip(peaks, runs, strict=True), key=lambda pair: pair[0]):
        group = next((known for known in groups if peak <= known * PEAK_TOLERANCE), peak)
        groups.setdefault(group, []).append(run)
    return groups


def _fit_several_peaks(groups: Mapping[float, list[PastRun]], name: str) -> Law:
    laws = []
    for peak, runs in groups.items():
        try:
            laws.append(_fit_one_peak(runs, name))
        except ScheduleError as error:
            where = (
                f"The runs have {len(groups)} peaks, and each needs a law. At {rate_label(peak)}: "
            )
            raise ScheduleError(where, *error.parts, f" {USE_PEAK}") from None
    notes = dict.fromkeys(note for law in laws for note in law.notes)
    return replace(laws[-1], notes=tuple(notes), _lower_peaks=tuple(laws[:-1]))


def _fit_one_peak(past: Sequence[PastRun], name: str) -> Law:
    prepared, peak = prepare_runs(past)
    fitter = FormulaFitter(prepared)
    if name == "ensemble":
        members = _ensemble(fitter)
        calibration = calibrate(prepared, _tuned)  # One member stands in for all, to save time.
    else:
        members = [Member(1, _multi_power(fitter))]
        # No spread among members widens this law's band, so the back-tests count for more.
        drift, _, shape_error, shapes = calibrate(prepared, _multi_power)
        calibration = Calibration(drift=1.5 * drift, shape_error=3 * shape_error, shapes=shapes)
    errors = np.average(
        [fitter.errors(formula) for _, formula in members], 0, [weight for weight, _ in members]
    )
    jitter = fitter.noise(errors)
    misfit = float(np.sqrt(max(np.mean(errors**2) - jitter**2, 0)))
    typical = sorted(prepared, key=lambda run: run.history.warmup)[len(prepared) // 2].history
    notes = [*_notes_on_runs(past, prepared)]
    notes += _notes_on_fit(past, fitter, errors, misfit, members[0].formula)
    return Law(
        name=name,
        peak=peak,
        warmup=typical.warmup,
        notes=tuple(notes),
        _start=float(typical.shares[0]),
        _steps=(int(fitter.steps.min()), int(max(run.steps.max() for run in past))),
        _jitter=jitter,
        _misfit=misfit,
        _members=tuple(members),
        _calibration=calibration,
    )


def _notes_on_runs(runs: Sequence[PastRun], prepared: Sequence[PreparedRun]) -> Iterator[Note]:
    if len(runs) == 1:
        yield Note("One run is thin evidence: the band is wide. Add another shape.", "one-run")
    for run, rows in zip(runs, prepared, strict=True):
        if rows.history.rises_again:
            yield Note(f"{run.name}: {RISES_AGAIN}", RISES_AGAIN.kind)


def _notes_on_fit(
    runs: Sequence[PastRun], fitter: FormulaFitter, errors: Floats, misfit: float, formula: Formula
) -> Iterator[Note]:
    if misfit > max(_POOR_FIT * np.median(fitter.losses), fitter.noise(errors)):
        by_run = np.bincount(fitter.run_index, errors**2) / np.bincount(fitter.run_index)
        cause = f"it misses the runs by {misfit:.2g}, {runs[int(by_run.argmax())].name} most"
    elif not fitter.beats_noise(formula):
        cause = "training longer or decaying gains no more than the noise"
    else:
        return
    yield Note(
        f"The fit is poor: {cause}. "
        "Check that the runs share one model, data and batch size, and their schedules.",
        "poor-fit",
    )


def check_run_count(count: int) -> None:
    """Refuse more runs than a fit can take."""
    if count > MAX_RUNS:
        raise ScheduleError(f"{count} runs are over a forecast's limit of {MAX_RUNS}.")
