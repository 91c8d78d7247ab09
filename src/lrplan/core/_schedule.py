"""`Schedule`, and the functions that make one from a name, the text form or JSON."""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, overload

from lrplan.core import _lazy
from lrplan.core._arguments import is_listlike
from lrplan.core._calls import Call, dialects, register
from lrplan.core._curve import Curve, Phase
from lrplan.core._diagnostics import ScheduleError, UnresolvedError, bad_value, brief, kind_of
from lrplan.core._json import read_json, write_json
from lrplan.core._numbers import count as accept_count
from lrplan.core._provisional import ProvisionalCurve, provisional_curve
from lrplan.core._replan import with_arguments, with_peak
from lrplan.core._run import Run
from lrplan.core._scalar import scalar
from lrplan.core._span import Span
from lrplan.core._timeline import Timeline
from lrplan.core._units import duration

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike, NDArray

    from lrplan.core._plateau import Plateau

P = ParamSpec("P")

_MAX_VALUES = 2**31


class Schedule:
    """The value of a hyperparameter at every update. It is immutable, hashable and picklable.

    `s(n)` is the value that update `n` uses, counted from 0. An array of steps returns an array.
    Make a schedule with a recipe such as `cosine`, or with `chain`, `dialect`, `parse` or `load`.

    >>> s = lp.cosine(3e-4, warmup=100, total=1000, floor="10%")
    >>> s(0), s(100), s(1000), s(5000)
    (0.0, 0.0003, 3e-05, 3e-05)
    >>> s
    cosine(3e-4, warmup=100, floor=10%, total=1000)
    """

    # `__call__` is a slot that holds this schedule's generated function, which saves a Python
    # frame at every step.
    __slots__ = ("__call__", "__weakref__", "_call", "_earlier", "_placed", "_provisional")
    _call: Call
    _earlier: tuple[Call, ...]
    """The plans that this schedule replaced without recording an edit. `resume` needs them."""
    _placed: Curve | tuple[str, ...]
    """The curve, or else the names of the missing facts that it needs."""
    _provisional: ProvisionalCurve | None
    __array_ufunc__ = None  # NumPy scalars then leave `number * schedule` to us.

    def __init__(self, call: Call, earlier: tuple[Call, ...] = ()) -> None:
        if not isinstance(call, Call):
            raise ScheduleError("Make a Schedule with a recipe such as cosine(...), or with parse.")
        try:
            placed: Curve | tuple[str, ...] = call.resolve()
        except UnresolvedError as error:
            placed = error.needs
        fields = {
            "_call": call,
            "_earlier": earlier,
            "_placed": placed,
            "_provisional": None,
            "__call__": self._first_call,
        }
        for name, value in fields.items():
            object.__setattr__(self, name, value)

    if TYPE_CHECKING:

        @overload
        def __call__(self, n: int | np.integer[Any]) -> float: ...
        @overload
        def __call__(self, n: ArrayLike) -> NDArray[np.float64]: ...
        def __call__(self, n: Any) -> Any: ...

    def _first_call(self, n: Any) -> Any:
        function = scalar(curve_of(self).node, self._unusual_call)
        object.__setattr__(self, "__call__", function)
        return function(n)

    def _unusual_call(self, n: Any) -> Any:
        if not is_listlike(n) and "Tracer" not in type(n).__name__:
            return self(accept_count("step", n, least=0))
        from lrplan.core._arrays import values_at

        return values_at(curve_of(self).node, n)

    def values(self, count: int | None = None) -> NDArray[np.float64]:
        """Return a NumPy array of the first `count` values, by default those of the whole run.

        >>> lp.linear(1.0, total=4).values()
        array([1.  , 0.75, 0.5 , 0.25])
        """
        from lrplan.core._arrays import first_values

        curve = curve_of(self)
        count = curve.total if count is None else accept_count("count", count, least=0)
        if count is None:
            raise ScheduleError("The schedule has no total. Call values(count), or .over(steps).")
        if count > _MAX_VALUES:
            raise ScheduleError(f"{count} values are over the limit of 2**31. Call s(some_steps).")
        return first_values(curve.node, count)

    @property
    def total(self) -> int | None:
        """The planned number of updates, warm-up included, or None while it is unknown.

        >>> s = lp.cosine(1.0, total="3 epochs")
        >>> s.total, s.over(lp.Run(steps_per_epoch=500)).total
        (None, 1500)
        """
        try:
            return provisional_of(self).certain(lambda curve: curve.total)
        except ScheduleError:
            return None

    @property
    def peak(self) -> float:
        """The nominal peak rate. The highest value can differ, as under a masked warm-up.

        >>> s = lp.linear(1.0, total=4).warmup(2, mode="mask")
        >>> s.peak, float(s.values().max())
        (1.0, 0.5)
        """
        return provisional_of(self).curve.peak

    @property
    def relative(self) -> bool:
        """Whether the schedule has no peak, so that its values multiply an optimizer's rates.

        >>> s = lp.linear(total=4)
        >>> s.relative, s(1), s.peak
        (True, 0.75, 1.0)
        """
        return provisional_of(self).curve.relative

    @property
    def phases(self) -> tuple[Phase, ...]:
        """The named spans of the run, with their first and last values.

        >>> [(phase.name, phase.start) for phase in lp.wsd(1.0, warmup=10, total=100).phases]
        [('warm-up', 0), ('stable', 10), ('decay', 80)]
        """
        return curve_of(self).phases()

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences about what may surprise you in this curve, such as another library's quirks.

        >>> lp.cosine(1.0, total=100).notes
        ()
        """
        return provisional_of(self).curve.notes

    @property
    def plateau(self) -> Plateau | None:
        """A new `Plateau` if this is a dialect that follows a metric, or else None.

        Adapters apply it by themselves.

        >>> lp.dialect("torch.ReduceLROnPlateau", lr=0.1, patience=3).plateau.patience
        3
        """
        make = provisional_of(self).curve.plateau
        return make() if make else None

    @property
    def run(self) -> Run:
        """The facts of the run that `over` has supplied.

        >>> lp.cosine(1.0).over(1000).run
        Run(1000)
        """
        return self._call.facts

    def step_at(self, position: float | str) -> int:
        """Return the step at a position in any unit. A percentage is a share of the total.

        >>> run = lp.Run("1T tokens", batch_size="4M tokens")
        >>> lp.cosine().over(run).step_at("500B tokens")
        125000
        """
        span = Span(Timeline(self.run))
        if (amount := duration(position, "position")).unit == "%":
            span = span.with_total(curve_of(self).length)
        self._call.require_one_count(amount.unit)
        return span.step(span.after(span.start, amount))

    def batch_size_at(self, step: int) -> int | float:
        """Return the number of samples in update `step`.

        If the run has no `batch_size`, this is `dataset_size / steps_per_epoch`, which may be a
        fraction.

        >>> s = lp.constant().over(lp.Run(batch_size=[(0, 32), ("640 samples", 64)]))
        >>> s.batch_size_at(19), s.batch_size_at(20)
        (32, 64)
        """
        self._call.require_one_count("samples")
        timeline = Timeline(self.run)
        size = timeline.stage_at(accept_count("step", step, least=0)).size
        if timeline.unit == "tokens":
            raise UnresolvedError("seq_len").final()
        timeline.require_whole_samples()
        return int(size) if size.denominator == 1 else float(size)

    def over(self, run: Run | float | str) -> Schedule:
        """Return the schedule placed on a `Run`, or on a run of the given length.

        This supplies what percentages, epochs, samples and tokens need to become steps. It only
        fills gaps: the schedule's own `total`, and the facts of an earlier `over`, are kept.

        >>> lp.cosine(1.0, warmup="10%").over(2000).phases[0].end
        200
        """
        placed = Schedule(self._call.over(run if isinstance(run, Run) else Run(run)))
        if (placed.run.batch_size, placed.run.seq_len) != (self.run.batch_size, self.run.seq_len):
            Timeline(placed.run).require_whole_samples()
        return placed

    def replace(self, **changes: Any) -> Schedule:
        """Return a copy with some arguments of its recipe or dialect changed.

        The run, methods and edits are kept. A chain or a product has several recipes, so the only
        change that it accepts is a `peak`, and only if it has none yet.

        >>> lp.cosine(warmup="2%").over(1000).replace(peak=3e-4, floor="10%")
        cosine(3e-4, warmup=2%, floor=10%).over(1000)
        """
        if changes.keys() == {"peak"} and self.relative:
            return Schedule(with_peak(self._call, changes["peak"]))
        return Schedule(with_arguments(self._call, changes))

    def warmup(self, length: float | str, mode: str = "shift") -> Schedule:
        """Return the schedule with a linear warm-up from 0, which lasts for `length`.

        `mode` says what happens to the schedule `s` during the warm-up:

        - `"shift"` delays it, so that the warm-up rises to `s(0)`.
        - `"overlay"` replaces its first steps, so that the warm-up rises to `s(length)`.
        - `"mask"` multiplies its first steps, so that step `n` has `s(n) * n / length`.

        >>> s = lp.linear(1.0, total=4)
        >>> [s.warmup(2, mode)(1) for mode in ("shift", "overlay", "mask")]
        [0.5, 0.25, 0.375]
        """
        return self._then("warmup", length, mode)

    def staircase(self, every: float | str) -> Schedule:
        """Return a schedule that changes its value only once per `every`.

        If `every` is in steps, step `n` has the value `s(n - n % every)`.

        >>> lp.linear(1.0, total=4).staircase(2).values()
        array([1. , 1. , 0.5, 0.5])
        """
        return self._then("staircase", every)

    def clip(self, low: float | str | None = None, high: float | str | None = None) -> Schedule:
        """Return the schedule limited to `low` and `high`. A percentage is a share of the peak.

        >>> lp.linear(1.0, total=4).clip(low="40%", high=0.9).values()
        array([0.9 , 0.75, 0.5 , 0.4 ])
        """
        return self._then("clip", low, high)

    def repeat(self, times: int | None = None, *, grow: float = 1, shrink: float = 1) -> Schedule:
        """Return a schedule that runs this one `times` times, and then keeps its last value.

        Each cycle is `grow` times as long as the one before, and `shrink` times as high. Without
        `times`, the cycles never end.

        >>> lp.linear(1.0, total=2).repeat(2, grow=2, shrink=0.5).values()
        array([1.   , 0.5  , 0.5  , 0.375, 0.25 , 0.125])
        """
        return self._then("repeat", times, grow=grow, shrink=shrink)

    def extend(self, at: float | str, total: float | str) -> Schedule:
        """Return the schedule with a new `total`, for a run that has already reached `at`.

        The values up to `at` stay the same, and there is no jump. If the same recipe with the new
        total and the same warm-up has those values, as WSD does in its stable phase, that recipe
        is returned. Otherwise the rest of the curve is stretched or squeezed to the new total.

        A `total` with a leading plus, such as `"+1B tokens"`, is added to the present total. If
        you lengthen a run late in its decay, you get a warning that the rate will stay low.

        >>> lp.wsd(1.0, warmup="10%", total=100).extend(at=50, total=200)
        wsd(1, warmup=10, total=200)
        >>> lp.linear(1.0, total=4).extend(at=2, total=6).values()
        array([1.   , 0.75 , 0.5  , 0.375, 0.25 , 0.125])
        """
        return self._warning_of("late-extension", self._edited("extend", at, total))

    def cooldown(
        self, at: float | str, over: float | str, floor: float | str = 0, shape: str = "linear"
    ) -> Schedule:
        """Return a schedule that follows this one until `at`, and then falls to `floor`.

        The fall starts from the value at `at` and lasts for `over`, so the new total is
        `at + over`. `shape` takes the same names as in `wsd`.

        >>> lp.constant(1.0).cooldown(at=2, over=4).values()
        array([1.  , 1.  , 1.  , 0.75, 0.5 , 0.25])
        """
        return self._edited("cooldown", at, over, floor, shape)

    def switch(self, at: float | str, to: Schedule | str, blend: float | str = 0) -> Schedule:
        """Return a schedule that follows this one up to step `at`, and `to` after it.

        `to` counts its steps from the start of the run. To have it count from `at`, use
        `new_stage`. If `to` has no length or no peak, it takes this schedule's. During `blend`,
        the value fades linearly from the one at `at` to that of `to`.

        >>> lp.constant(1.0).switch(at=1, to=lp.constant(0.2), blend=2).values(5)
        array([1. , 1. , 0.6, 0.2, 0.2])
        """
        switched = self._edited("switch", at, as_schedule("to", to)._call, blend)
        return self._warning_of("missed-warmup", switched)

    def scale(self, at: float | str, by: float, blend: float | str = 0) -> Schedule:
        """Return the schedule multiplied by `by` from step `at` on, as after a loss spike.

        During `blend`, the factor moves linearly from 1 to `by`. The nominal `peak` is unchanged.

        >>> lp.linear(1.0, total=4).scale(at=2, by=0.5).values()
        array([1.   , 0.75 , 0.25 , 0.125])
        """
        return self._edited("scale", at, by, blend)

    def new_stage(self, at: float | str, stage: Schedule | str) -> Schedule:
        """Return a schedule that follows this one before step `at`, and `stage` from there on.

        Step `at` is step 0 of `stage`, so the stage runs its own warm-up. If it has no total, it
        fills what is left of this schedule. If it has no peak, it takes the peak that the run
        began with.

        >>> lp.constant(1.0).new_stage(at=2, stage=lp.linear(0.5, warmup=2, total=4)).values()
        array([1.  , 1.  , 0.  , 0.25, 0.5 , 0.25])
        """
        return self._edited("new_stage", at, as_schedule("stage", stage)._call)

    def resume(self, saved: Schedule | str | bytes, at: int, on_change: str = "error") -> Schedule:
        """Return the schedule to continue with after `at` updates.

        Use this in a framework that saves no scheduler state, such as JAX. Call it on the schedule
        that your script builds today. `saved` is the schedule that the run followed, or its
        `to_json()`. As when a scheduler loads its state, the saved edits are kept, and a new batch
        size applies from `at` on.

        If your script now builds another schedule, which has other values for the updates already
        done, `on_change` decides. `"error"` refuses, `"saved"` keeps the saved schedule, `"new"`
        jumps to the new one, and `"continue"` moves to the new one without a jump.

        >>> plan = lp.linear(1.0, total="8000 tokens")
        >>> saved = plan.over(lp.Run(batch_size="100 tokens")).to_json()
        >>> resumed = plan.over(lp.Run(batch_size="200 tokens")).resume(saved, at=40)
        >>> resumed(40), resumed.total
        (0.5, 60)
        """
        saved = saved if isinstance(saved, Schedule) else from_json(saved)
        resumed: Schedule = _lazy.resuming().resume_from(
            saved, self, accept_count("at", at, least=0), on_change
        )
        return resumed

    def _edited(self, name: str, *args: Any) -> Schedule:
        call = self._call.then(name, args, {})
        # An extension may have become the same recipe with a new total, and left no trace.
        has_trace = call.name == "edited" and call.before_last_edit == self._call
        return Schedule(call, self._earlier if has_trace else (*self._earlier, self._call))

    def _warning_of(self, kind: str, edited: Schedule) -> Schedule:
        for note in edited.notes:
            if kind_of(note) == kind and note not in self.notes:
                warnings.warn(note, stacklevel=3)
        return edited

    def __mul__(self, other: Schedule | float) -> Schedule:
        """Multiply by a number, or step by step by another schedule.

        >>> (lp.linear(1.0, total=4) * 0.5).values()
        array([0.5  , 0.375, 0.25 , 0.125])
        """
        if isinstance(other, Schedule):
            return Schedule(Call.make("product", (self._call, other._call), (), {}))
        return self._then("times", other)

    __rmul__ = __mul__

    def _then(self, name: str, *args: Any, **keywords: Any) -> Schedule:
        return Schedule(self._call.then(name, args, keywords))

    def to_json(self) -> str:
        """Return the schedule as JSON, which `from_json` reads in this and every later release.

        >>> s = lp.cosine(3e-4, warmup="2%")
        >>> lp.from_json(s.to_json()) == s
        True
        """
        return write_json(self._call, self._earlier)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the schedule with Matplotlib, on `ax` or a new figure, and return the axes.

        For example, `lp.cosine(3e-4, total=1000).plot().figure.savefig("lr.png")` saves a picture.
        """
        axes: Axes = _lazy.plots().plot_schedule(self, ax)
        return axes

    def _repr_svg_(self) -> str | None:
        picture: str | None = _lazy.plots().schedule_svg(self)
        return picture

    def __repr__(self) -> str:
        from lrplan.core._text import write_text

        return write_text(self._call)

    def __eq__(self, other: object) -> bool:
        return self._call == other._call if isinstance(other, Schedule) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._call)

    def __reduce__(self) -> tuple[Any, ...]:
        return from_json, (self.to_json(),)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(
            f"A Schedule cannot be changed. Build another instead of setting {name}."
        )

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)


def call_of(schedule: Schedule) -> Call:
    """Return the call behind a schedule."""
    return schedule._call


def earlier_of(schedule: Schedule) -> tuple[Call, ...]:
    """Return the plans that a schedule replaced without recording an edit."""
    return schedule._earlier


def curve_of(schedule: Schedule) -> Curve:
    """Return a schedule's curve, or raise an error that names the facts that it lacks."""
    if isinstance(schedule._placed, Curve):
        return schedule._placed
    try:
        needs = tuple(provisional_of(schedule).assumed)
    except ScheduleError:
        needs = schedule._placed
    raise UnresolvedError(*needs).final()


def trainable_curve(schedule: Schedule) -> Curve:
    """Return a curve to train on, which must not depend on any fact that is missing."""
    if (curve := curve_of(schedule)).missing_facts:
        raise UnresolvedError(*curve.missing_facts).final()
    return curve


def provisional_of(schedule: Schedule) -> ProvisionalCurve:
    """Return a schedule's curve, on a made-up run if its own is not fully known."""
    if isinstance(schedule._placed, Curve):
        return ProvisionalCurve(schedule._placed, schedule._placed, {})
    made = schedule._provisional or provisional_curve(schedule._call)
    object.__setattr__(schedule, "_provisional", made)
    return made


def function_of(schedule: Schedule) -> Callable[[int], float]:
    """Return the generated function itself, which is quicker to call but cannot be pickled."""
    schedule(0)
    return schedule.__call__


def as_schedule(name: str, value: Any) -> Schedule:
    """Accept a schedule or its text form."""
    if isinstance(value, (Schedule, str)):
        return parse(value) if isinstance(value, str) else value
    raise bad_value(name, value, "is not a schedule. Pass one such as lrplan.constant(1e-3).")


def recipe(build: Callable[Concatenate[Span, P], Curve]) -> Callable[P, Schedule]:
    """Register a builder as a recipe, and return the public function, which takes no `span`."""
    register(build.__name__)(build)

    @functools.wraps(build)
    def make(*args: P.args, **keywords: P.kwargs) -> Schedule:
        return Schedule(Call.make(build.__name__, (), args, keywords))

    public = list(inspect.signature(build).parameters.values())[1:]
    vars(make)["__signature__"] = inspect.Signature(public, return_annotation="Schedule")
    return make


def dialect(name: str, /, **params: Any) -> Schedule:
    """Return the schedule that another library's scheduler produces, quirks included.

    `name` is `"library.scheduler"`, and `params` are that scheduler's options under their own
    names.

    >>> s = lp.dialect("fairseq.inverse_sqrt", lr=[5e-4], warmup_updates=4000)
    >>> s(4000), s(16000)
    (0.0005, 0.00025)
    """
    if not isinstance(name, str) or "." not in name:
        raise ScheduleError(
            f'{brief(name)} names no scheduler. Write library.name, as in "fairseq.cosine". '
            f"The libraries are {', '.join(dialects())}."
        )
    return Schedule(Call.make(name, (), (), params))


def parse(text: str) -> Schedule:
    """Read the text form, which `str(schedule)` returns. Nothing in it is executed.

    >>> lp.parse("cosine(3e-4, warmup=2%, floor=10%)") == lp.cosine(3e-4, warmup="2%", floor="10%")
    True
    """
    from lrplan.core._text import read_text

    return Schedule(read_text(text))


def from_json(text: str | bytes) -> Schedule:
    """Return the schedule that `Schedule.to_json` saved.

    >>> lp.from_json(lp.linear(0.1).over(500).to_json())
    linear(0.1).over(500)
    """
    return Schedule(*read_json(text))
