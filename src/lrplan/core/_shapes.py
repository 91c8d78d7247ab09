"""The shapes of a ramp, which are independent of its length and of the values at its ends."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

from lrplan.core._diagnostics import ScheduleError
from lrplan.core._ops import Ops, Progress, Value


@dataclass(frozen=True)
class Shape(ABC):
    """A way of getting from one value to another."""

    @abstractmethod
    def between(self, start: float, end: float, x: Progress, ops: Ops) -> Value:
        """Compute the value at progress `x`."""

    def check(self, start: float, end: float) -> None:  # noqa: B027 - most shapes join any ends
        """Refuse ends that the shape cannot join."""


class Linear(Shape):
    """A line, anchored at its lower end, where a small value needs all of its digits."""

    def between(self, start: float, end: float, x: Progress, ops: Ops) -> Value:
        return start + (end - start) * x.done if start < end else end + (start - end) * x.left


@dataclass(frozen=True)
class Polynomial(Shape):
    """The distance to the end value shrinks as `(1 - x) ** power`."""

    power: float

    def between(self, start: float, end: float, x: Progress, ops: Ops) -> Value:
        return end + (start - end) * x.left**self.power


class Cosine(Shape):
    """Half a cosine wave."""

    def between(self, start: float, end: float, x: Progress, ops: Ops) -> Value:
        return end + (start - end) * ops.half_cosine(x)


class OneMinusSqrt(Shape):
    """Steep at first, then nearly straight."""

    def between(self, start: float, end: float, x: Progress, ops: Ops) -> Value:
        # This is 1 - sqrt(done), in a form that is exactly 0 at the end and never below it.
        return end + (start - end) * (x.left / (1.0 + ops.apply("sqrt", x.done)))


class OneMinusSquare(Shape):
    """Flat at first, then ever steeper."""

    def between(self, start: float, end: float, x: Progress, ops: Ops) -> Value:
        return end + (start - end) * (x.left * (1.0 + x.done))


class Rex(Shape):
    """The reflected exponential, `(1 - x) / (1 - x / 2)`. It stays above a line."""

    def between(self, start: float, end: float, x: Progress, ops: Ops) -> Value:
        return end + (start - end) * (x.left / (1.0 - 0.5 * x.done))


class Exponential(Shape):
    """A line on a logarithmic axis."""

    def between(self, start: float, end: float, x: Progress, ops: Ops) -> Value:
        if start < end:  # Anchored at the higher end, float32's error stays small beside the peak.
            return end * ops.compound(start / end, x.left)
        return start * ops.compound(end / start, x.done)

    def check(self, start: float, end: float) -> None:
        if min(start, end) <= 0:
            raise ScheduleError(
                'shape="exponential" never reaches 0. Give both ends a value above 0, '
                'as in floor="1%", or choose another shape.',
                key="shape",
            )


LINEAR, COSINE, EXPONENTIAL = Linear(), Cosine(), Exponential()
SHAPES = {
    "linear": LINEAR,
    "cosine": COSINE,
    "1-sqrt": OneMinusSqrt(),
    "exponential": EXPONENTIAL,
    "1-square": OneMinusSquare(),
    "rex": Rex(),
}
