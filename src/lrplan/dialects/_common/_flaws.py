"""Notes on options that leave nothing to decay."""

from __future__ import annotations

from lrplan.core._flaws import flaw
from lrplan.core._numbers import spell


def flat(option: str, value: float, fix: str = "Lower it.", verb: str = "falls") -> str:
    """Word the flaw of a decay that goes nowhere."""
    message = f"With {option}={spell(value)}, the rate never {verb}. {fix}"
    return flaw("flat-decay", option, message)


def about_floor(option: str, floor: float, peak: float) -> str:
    """Point out a floor that leaves a decay no room."""
    if floor == peak:
        return flaw(
            "flat-decay",
            option,
            f"{option} puts the floor at the peak of {spell(peak)}, so the rate never decays. "
            f"Lower {option}.",
        )
    return f"{option} puts the floor above the peak, so the rate rises." if floor > peak else ""
