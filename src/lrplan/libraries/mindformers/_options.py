"""The rules that MindFormers' classes, and its trainer, apply to their options."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from lrplan.libraries import kit

FROM_THE_RUN = -1
"""The `total_steps` of a config that leaves the length to the trainer."""


def _integer(name: str, value: Any) -> int:
    message = f"{name}={kit.brief(value)} is a float, which MindFormers refuses. Write an integer."
    kit.require(not isinstance(value, float), message, key=name)
    return kit.whole(name, value)


Integer = Annotated[int, _integer]
Ratio = Annotated[float, kit.share]


def notes_on_ignored(name: str, more: Mapping[str, Any], *taken: str) -> list[str]:
    """Return a note for each keyword that a class accepts and ignores.

    The keywords in `taken` are left out, and so is `total_steps`, which the trainer always adds.
    """
    own = [*kit.options_of(f"mindformers.{name}"), *taken]
    family = (kit.options_of(f"mindformers.{other}") for other in kit.schedulers_of("mindformers"))
    elsewhere = {"warmup_epochs"}.union(*family)
    notes: list[str] = []
    for key in (key for key in more if key not in (*taken, "total_steps")):
        cause = f"{name} accepts {kit.brief(key)} but ignores it."
        notes.append(
            kit.mistake("no-effect", key, f"{cause} Drop it, or choose a class that reads it.")
            if key in elsewhere
            else kit.mistake("misspelt", key, f"{cause} {kit.suggest(key, own)}")
        )
    return notes


def flat_cosine_note(name: str, floor: float, peak: float) -> str:
    """Return a note if the floor equals the peak, and otherwise an empty string."""
    message = f"{name} equals the peak rate, so the cosine never decays. Lower it."
    return kit.mistake("flat-decay", name, message) if floor == peak else ""


def _overridden(loser: str, winner: str) -> str:
    return kit.mistake("no-effect", loser, f"{winner} overrides {loser}. Keep one of the two.")


class WarmupRamp(NamedTuple):
    """A line from `start` to `peak`, whose length is a number of steps or a share of the run."""

    start: float
    peak: float
    steps: int | None
    ratio: float | None


class Lengths:
    """The lengths of the run and of its phases, which seven classes work out alike.

    Args:
        name: The class.
        span: The part of the run that it covers.
        total_steps: Its option of that name.
        warmup: Its options for the warm-up.
        more: The keywords that it accepts and does not use.
    """

    def __init__(
        self,
        name: str,
        span: kit.Span,
        total_steps: int | None,
        warmup: WarmupRamp,
        more: Mapping[str, Any],
    ) -> None:
        start, self.peak, warmup_steps, warmup_ratio = warmup
        self._notes = notes_on_ignored(name, more, "warmup_epochs")
        self._total = span.step(span.end) if total_steps == FROM_THE_RUN else total_steps
        if more.get("warmup_epochs") and warmup_ratio is not None:
            self._notes.append(_overridden("warmup_epochs", "warmup_ratio"))
        if more.get("warmup_epochs") is not None and warmup_ratio is None:  # The trainer's option.
            self._notes += [_overridden("warmup_steps", "warmup_epochs")] if warmup_steps else []
            warmup_steps = int(
                kit.rate("warmup_epochs", more["warmup_epochs"]) * span.steps_per_epoch(int)
            )
        self.warmup = self.length("warmup", warmup_steps, warmup_ratio)
        self._rise = kit.Ramp(start, self.peak, self.warmup)

    @property
    def total(self) -> int:
        """`total_steps`. It is an error if that is not set."""
        kit.require(self._total is not None, "This class needs total_steps=...")
        return self._total or 0

    @property
    def after_warmup(self) -> int:
        """The steps from the end of the warm-up to the total, at least 1."""
        return max(1, self.total - self.warmup)

    def length(self, phase: str, steps: int | None, ratio: float | None) -> int:
        """Return the steps of a phase, from its count or from its ratio, which wins."""
        if ratio is not None:
            kit.require(self._total is not None, f"{phase}_ratio needs total_steps=...")
            self._notes += [_overridden(f"{phase}_steps", f"{phase}_ratio")] if steps else []
            return int(self.total * ratio)
        kit.require(steps is not None, f"This class needs {phase}_steps or {phase}_ratio.")
        kit.require((steps or 0) >= 0, f"{phase}_steps={steps} is negative. Use 0 or more.")
        return steps or 0

    def decay_length(self, steps: int | None, ratio: float | None) -> int:
        """Resolve `decay_steps` and `decay_ratio`, which default to the total."""
        if ratio is None:
            return max(1, self.total if steps is None else steps)
        return self.length("decay", steps, ratio)

    def warmup_then(self, *pieces: kit.Piece, floor: float, cut: int | None = None) -> kit.Curve:
        """Follow the warm-up, which `cut` may end early, with these pieces."""
        warmup = kit.WARMUP, self.warmup if cut is None else min(self.warmup, cut), self._rise
        curve = kit.join_phases(
            warmup, *pieces, peak=self.peak, floor=floor, horizon=kit.first_length(self._total)
        )
        return curve.with_notes(*self._notes)


ALIASES = {
    "constant_with_warmup": "ConstantWarmUpLR",
    "linear": "LinearWithWarmUpLR",
    "cosine": "CosineWithWarmUpLR",
    "cosine_with_restarts": "CosineWithRestartsAndWarmUpLR",
    "polynomial": "PolynomialWithWarmUpLR",
    "cosine_annealing": "CosineAnnealingLR",
    "cosine_annealing_warm_restarts": "CosineAnnealingWarmRestarts",
}
