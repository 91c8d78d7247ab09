"""Reading steps from the counts of a progress bar, which redraws old numbers and skips counts."""

from __future__ import annotations

import numpy as np

from lrplan.logs._table import Floats, Mask


def fresh_drawings(counts: Floats, rates: Floats, losses: Floats) -> Mask:
    """Choose one drawing for each count of a bar that shows the rate: the first with new numbers.

    When its count moves, a bar is drawn with the numbers of an earlier step. tqdm also keeps
    showing an old count for several steps when they are fast.
    """
    new_rate = np.diff(rates, prepend=np.nan) != 0
    new_loss = abs(np.diff(losses, prepend=np.nan)) > 0
    fresh = new_rate | new_loss
    stay = np.cumsum(np.diff(counts, prepend=np.nan) != 0)  # Drawings of one count share a number.
    if 2 * new_loss.sum() <= new_rate.sum():
        # Without a moving loss, a rate that holds looks like an old drawing. It is kept, except
        # where a bar opens or closes.
        closing = stay[np.diff(counts, append=0) < 0]
        fresh |= ~np.isin(stay, [*stay[fresh], *closing]) & (counts > 0)
    candidates = np.flatnonzero(fresh)
    chosen = np.zeros(len(counts), bool)
    chosen[candidates[np.diff(stay[candidates], prepend=0) > 0]] = True
    return chosen


def corrected_for_lag(counts: Floats, totals: Floats, rows: Mask) -> Floats:
    """Return the count that a bar had really reached at each of the lines in `rows`.

    `counts` and `totals` are what the latest bar showed at each line. A bar is redrawn only a few
    times a second, so a row lies between that count and the next one. If one logging interval puts
    every row in its range, it is used. Otherwise the counts stay as they were shown.
    """
    total = np.median(totals[rows])
    lines = np.flatnonzero(totals == total)  # Other bars are for loading or evaluating.
    if rows.sum() < 5 or rows[lines].sum() < rows.sum():
        return counts[rows]
    earlier_epochs = total * np.cumsum(np.diff(counts[lines], prepend=0) < 0)
    drawn = counts[lines] + earlier_epochs
    shown = drawn[rows[lines]]
    if len({*np.diff(shown)[1:]}) == 1:
        return counts[rows]
    following = np.append(drawn, drawn[-1] + total)[np.searchsorted(drawn, shown, "right")]
    numbers = np.arange(len(shown))
    interval = round(np.polyfit(numbers, shown, 1)[0])
    earliest = (shown - numbers * interval).max()
    latest = (following - numbers * interval).min()
    if interval < 1 or earliest > latest:
        return counts[rows]
    multiple = np.ceil(earliest / interval) * interval
    first = multiple if multiple <= latest else earliest
    corrected: Floats = first + numbers * interval - earlier_epochs[rows[lines]]
    return corrected
