"""The options that fairseq's schedulers share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from lrplan.libraries import kit


def _rates(name: str, value: Any) -> float | Sequence[float]:
    rates = kit.rate_list(name, value)
    kit.require(rates, f"{name} is empty. Give at least one rate.", key=name, original=IndexError)
    return rates if len(rates) > 1 else float(rates[0])


Rates = Annotated[float | Sequence[float], _rates]
"""fairseq's list of rates. A list of one is stored as the rate itself."""
MaxUpdate = kit.Total[int]
"""The update that training stops at. The default of 0 stands for no limit."""


def all_rates(lr: Rates) -> Sequence[float]:
    """Return the rates as a list."""
    return lr if isinstance(lr, Sequence) else [lr]


def single_rate(lr: Rates) -> float:
    """Return the rate of a scheduler that takes just one."""
    message = f"lr={kit.brief(lr)} has several entries. Give one, or use the fixed scheduler."
    kit.require(len(all_rates(lr)) == 1, message, key="lr")
    return all_rates(lr)[0]


@dataclass(frozen=True, kw_only=True)
class WarmupOptions(kit.SharedOptions):
    """A linear warm-up. A negative `warmup_init_lr` stands for the scheduler's own default."""

    warmup_updates: int = 0
    warmup_init_lr: float = -1

    def before(self, main: kit.Curve, default_start: float) -> kit.Curve:
        """Put the warm-up before a curve, with a note on where it starts."""
        steps = self.warmup_updates
        given = self.warmup_init_lr
        peak = main.peak
        rise = kit.Ramp(given if given >= 0 else default_start, peak, steps)
        curve = kit.join_phases(
            (kit.WARMUP, steps, rise), (None, None, main.after(steps)), peak=peak
        )
        unused = "warmup_init_lr has no effect without warmup_updates. Set both, or neither."
        return curve.replace(floor=main.floor).with_notes(
            steps <= 0 <= given and kit.mistake("no-effect", "warmup_init_lr", unused),
            given < 0 < steps
            and f"The warm-up starts at {default_start:g}. warmup_init_lr does not default to the "
            "peak, as fairseq's help says.",
            steps > 0
            and given > peak
            and "warmup_init_lr is above lr, so the warm-up slopes downwards.",
        )
