"""What the losses of a range test say, in words and in pictures."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lrplan.core import ScheduleError, bad_value, format_number, rate_label, round_digits

if TYPE_CHECKING:
    from lrplan.render import Chart

Stop = Literal["diverged", "finished", "exhausted"]

_WINDOW = 5
"""A median of five ignores two bad batches in a row, and unlike a running mean it does not lag."""


class Trend:
    """The losses without their noise. They may have any sign and scale."""

    def __init__(self, losses: Sequence[float]) -> None:
        # Capped, the losses of a blow-up still sort last, and their differences stay finite.
        raw = np.where(np.isfinite(losses), np.clip(losses, -1e300, 1e300), 1e300)
        self.fell = self.diverged = False
        if len(raw) <= _WINDOW:
            return
        self._smooth = np.median(sliding_window_view(raw, _WINDOW), axis=1)
        start = self._smooth[0]
        self._lowest = self._smooth.min()
        # Second differences cancel the trend. Their median is 1.65 deviations of normal noise.
        noise = max(np.median(np.abs(np.diff(raw, 2))) / 1.65, 1e-5 * abs(start))
        self._fall = start - self._lowest
        rise = self._smooth[-1] - self._lowest
        self.fell = self._fall > 4 * noise
        # A loss that came very near 0 grows for many steps before its rise is of any size.
        regrown = self.fell and raw.min() >= 0 and self._smooth[-1] > 1000 * self._lowest
        self.diverged = regrown or rise > max(self._fall / 2, 6 * noise, abs(start) / 10)

    def peak(self, rates: Sequence[float]) -> float | None:
        """Return half of the rate by which the loss had made nine tenths of its fall."""
        if not self.fell:
            return None
        middle = int(np.argmax(self._smooth <= self._lowest + self._fall / 10)) + _WINDOW // 2
        # A loss shows the work of the update before it.
        return round_digits(rates[middle - 1] / 2, 2)


@dataclass(frozen=True)
class RangeTest:
    """The result of `range_test`. Printed, it gives the suggestion or says why there is none.

    Attributes:
        rates: The rate of each step that ran.
        losses: What each step returned.
        peak: The suggested peak. It is None unless the loss fell and then diverged.
        stopped: `"diverged"`, `"finished"` at `high`, or `"exhausted"` by a `StopIteration`.
    """

    rates: tuple[float, ...] = field(repr=False)
    losses: tuple[float, ...] = field(repr=False)
    peak: float | None
    stopped: Stop

    @property
    def sweep(self) -> tuple[float, ...]:
        """Three rates to try, from `peak` upwards, as `peak` errs low. Empty without a peak."""
        if self.peak is None:
            return ()
        apart = min(max(math.sqrt(self.rates[-1] / 2 / self.peak), 1.5), 4)  # Below the divergence.
        return tuple(round_digits(self.peak * apart**i, 2) for i in range(3))

    def __str__(self) -> str:
        if self.stopped == "exhausted":
            return (
                f"No peak: the data ran out after {len(self.losses)} steps. "
                "Repeat the data, or lower steps."
            )
        last = f"a rate of {rate_label(self.rates[-1], 2)}"
        if self.peak is not None:
            low, middle, high = map(format_number, self.sweep)
            return (
                f"Suggested peak: {low}. The loss had diverged by {last}. "
                f"The best peak is often higher, so sweep {low}, {middle} and {high}."
            )
        if not math.isfinite(self.losses[0]):
            return f"No peak: the loss was {self.losses[0]} from the start. Check the step."
        if self.stopped == "diverged":
            return (
                f"No peak: the loss never fell by more than its noise, and had diverged by {last}. "
                "Try more steps, larger batches or a smaller low."
            )
        if Trend(self.losses).fell:
            return f"No peak: the loss fell, but never diverged up to {last}. Raise high."
        return (
            f"No peak: the loss never fell by more than its noise, nor diverged, up to {last}. "
            "Check that gradients reach the optimizer's parameters, or raise high."
        )

    def plot(self, path: str | os.PathLike[str] | None = None) -> None:
        """Draw the loss against the rate: as text, or into a .png, .svg or .pdf file."""
        if not isinstance(path, (str, os.PathLike, type(None))):
            raise bad_value("path", path, 'is no file name. Write one like "range.png".')
        if (chart := self._chart()) is None:
            raise ScheduleError(f"There are too few losses to draw. {self}")
        if path is None:
            from lrplan.render import open_console, print_chart

            with open_console() as console:
                print_chart(console, chart)
            print(self)
        else:
            from lrplan.render import save_chart

            save_chart(chart, Path(path))

    def _repr_svg_(self) -> str | None:
        from lrplan.render import notebook_svg

        return notebook_svg(chart) if (chart := self._chart()) else None

    def _chart(self) -> Chart | None:
        from lrplan.render import range_test_chart

        if len(self.losses) < 2:
            return None
        return range_test_chart(self.rates, self.losses, self.peak, title=str(self))
