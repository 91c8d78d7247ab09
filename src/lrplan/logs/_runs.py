"""Splitting the rows of a log into runs, and dropping the rows that a resume replaced."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from lrplan.logs._table import Floats, Indices


def one_rank(steps: Floats, rates: Floats) -> Indices:
    """Leave out the copies of rows that several ranks printed, if they came out of order."""
    everything = np.arange(len(steps))
    if not (np.diff(steps) < 0).any():
        return everything
    order = np.lexsort((rates, steps))
    is_new = np.append(True, (np.diff(steps[order]) != 0) | (np.diff(rates[order]) != 0))
    starts = np.flatnonzero(is_new)
    ranks = int(np.median(np.diff(starts, append=len(steps))))
    # The copies in a second run come a whole run later.
    if ranks < 2 or np.median(np.diff(order)[~is_new[1:]]) > len(starts) / 2:
        return everything
    copy_number = everything - starts[np.cumsum(is_new) - 1]
    return np.sort(order[copy_number % ranks == 0])


def why_mostly_dropped(steps: Floats, rates: Floats) -> str | None:
    """Say why the rows that are kept cannot stand for the log, if they cannot."""
    runs = split_runs(steps)
    last = runs[-1]
    first_rates = {rates[run.start] for run in runs}
    if len(first_rates) > 3 and 2 * (last.stop - last.start) < len(steps):
        return (
            f"starts afresh {len(runs)} times, at other rates, so these may be epochs or runs. "
            "If they are runs, pick one with --select N, which diff spells --select ,N. If they "
            "are epochs, name a column that counts on with --step-column, or number the rows in "
            "their order with --step-column row."
        )
    steps, rates = steps[last], rates[last]
    kept = len(rows_not_replaced(steps))
    if 2 * kept < len(steps) and 2 * kept < len(np.unique(steps + 1j * rates)):
        return (
            f"repeats or goes back so often that only {kept:,} of {len(steps):,} rows are left. "
            "Name a column that counts on with --step-column, or number the rows in their order "
            "with --step-column row."
        )
    return None


def training_order(steps: Floats, notes: list[str]) -> Indices:
    """Return the rows' indices in the file's order, unless the file was sorted otherwise."""
    changes = np.diff(steps)
    back, forward = int((changes < 0).sum()), int((changes > 0).sum())
    if back > 1 and back > 4 * forward:
        notes.append("The rows run backwards, so they were read from the last.")
        return np.arange(len(steps))[::-1]
    if back and len(np.unique(steps)) == len(steps):
        sorted_as_text = all(a < b for a, b in pairwise(map(str, map(int, steps))))
        if sorted_as_text or back > max(2, len(steps) // 20):
            notes.append("The rows are out of order, so they were sorted by step.")
            return np.argsort(steps)
    return np.arange(len(steps))


def split_runs(steps: Floats) -> list[slice]:
    """Split where the numbering starts afresh. Going back to a later step is only a resume."""
    starts = [0]
    for row in (np.flatnonzero(np.diff(steps) < 0) + 1).tolist():
        first = steps[starts[-1]]
        step = steps[row]
        # The step that an earlier row would have had, at this run's logging interval.
        previous_step = 2 * step - steps[row + 1] if row + 1 < len(steps) else step
        if step <= first or previous_step <= 0 < first:
            starts.append(row)
    return [slice(*ends) for ends in pairwise([*starts, len(steps)])]


def rows_not_replaced(steps: Floats) -> Indices:
    """Return the rows whose step is below that of every later row."""
    lowest_after = np.append(np.minimum.accumulate(steps[::-1])[::-1][1:], np.inf)
    return np.flatnonzero(steps < lowest_after)


def resume_steps(steps: Floats) -> tuple[int, ...]:
    """Return the steps at which a run was resumed."""
    changes = np.diff(steps)
    repeats = changes == 0
    # Where many steps repeat, several processes or micro-batches wrote them.
    routine = repeats.sum() > max(1, len(steps) // 10)
    return tuple(int(step) for step in np.unique(steps[1:][(changes < 0) | (repeats & ~routine)]))


def match_losses(rate_rows: Indices, steps: Floats, losses: Floats) -> Floats:
    """Return each rate's loss: that of its own row, or of a row nearby with the same step."""
    matched = losses[rate_rows]
    only_loss = np.isfinite(steps) & ~np.isnan(losses)
    only_loss[rate_rows] = False
    loss_rows = np.flatnonzero(only_loss)
    if not len(loss_rows):
        return matched
    # One sorted key of step and row finds the nearest row among those that repeat a step.
    keys = np.unique(steps, return_inverse=True)[1] * (3 * len(steps)) + np.arange(len(steps))
    by_key = np.argsort(keys[rate_rows])
    rate_keys = keys[rate_rows][by_key]
    loss_keys = keys[loss_rows]
    right = np.minimum(np.searchsorted(rate_keys, loss_keys), len(rate_keys) - 1)
    left = np.maximum(right - 1, 0)
    left_is_nearer = abs(rate_keys[left] - loss_keys) <= abs(rate_keys[right] - loss_keys)
    nearest = by_key[np.where(left_is_nearer, left, right)]
    usable = (steps[rate_rows][nearest] == steps[loss_rows]) & np.isnan(matched[nearest])
    matched[nearest[usable]] = losses[loss_rows[usable]]
    return matched
