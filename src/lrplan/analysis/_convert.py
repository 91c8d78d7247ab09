"""Converting a schedule to another library's own schedulers.

One algorithm serves every target. The target proposes schedulers, its dialect builds the curve of
each, and the first curve that equals the schedule's wins.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from lrplan.analysis._diff import ENDLESS, Difference, compare
from lrplan.analysis._python import python_code
from lrplan.core import (
    BUILDERS,
    Argument,
    Call,
    Curve,
    Schedule,
    ScheduleError,
    as_schedule,
    brief,
    call_of,
    curve_of,
    dialect,
    one_of,
    rate_label,
    sample,
    values_at,
)
from lrplan.libraries import (
    Code,
    Proposal,
    Target,
    curve_features,
    plain_data,
    python_literal,
    targets,
)
from lrplan.sources import read_text_source

Offer = TypeVar("Offer")

_NO_CUTS = "The plateau's cuts cannot be converted. The nearest schedule leaves them out."
_TOLERANCE = 1e-9
"""A share of the peak. A factor that is applied a million times cannot be written more exactly."""


@dataclass(frozen=True)
class Conversion:
    """A schedule in a target's terms. If there is none, `name`, `params` and `code` are None.

    Attributes:
        exact: Whether it stays within 1e-9 of the peak throughout the run.
        name: The scheduler, such that `dialect(f"{to}.{name}", **params)` gives its curve.
            For `lrplan`, it is the recipe or method.
        params: The scheduler's options. It is None for a chain or method of lrplan's, and for
            a `LambdaLR`, which only `code` describes.
        code: What to paste: Python, a config's section, flags, or lrplan's text form.
        max_error: The widest gap of the nearest scheduler, as a share of the peak.
        first_step: Where that one departs, or None.
        checked: The steps that were compared, in words.
        notes: What else to know.
    """

    exact: bool
    name: str | None
    params: dict[str, Any] | None
    code: str | None
    max_error: float
    first_step: int | None
    checked: str
    notes: tuple[str, ...]


def convert(
    schedule: Schedule | str, to: str, *, approximate: bool = False, yaml: bool = False
) -> Conversion:
    """Express a schedule with another library's schedulers, in `"lrplan"`, or in `"python"`.

    With `yaml`, the code is the keys of a trainer's config.

    If torch has no class for the curve, the code is a `LambdaLR` with the exact formula. If another
    target has nothing exact, the result says where its nearest scheduler departs, and includes
    that scheduler only with `approximate`. The code for a relative schedule multiplies the
    optimizer's own rate, so it needs a target that has an optimizer. For a file, pass `load(path)`.

    >>> result = lp.convert("cosine(3e-4, warmup=100, total=1000)", "transformers")
    >>> result.exact, result.name, result.params
    (True, 'cosine', {'lr': 0.0003, 'num_warmup_steps': 100, 'num_training_steps': 1000})
    """
    schedule = as_schedule("schedule", schedule)
    to = one_of("lrplan", *targets(), "python")("to", to)
    result = _convert(schedule, to, approximate, yaml)
    if _NO_CUTS not in result.notes:
        return result
    result = replace(result, exact=False)
    return result if approximate else replace(result, name=None, params=None, code=None)


def _convert(schedule: Schedule, to: str, approximate: bool, yaml: bool) -> Conversion:
    curve = curve_of(schedule)
    stop = curve.total or ENDLESS
    notes = [_NO_CUTS] if curve.plateau else []
    if curve.missing_facts:
        raise ScheduleError(
            f"The curve depends on {' and '.join(curve.missing_facts)}. Give that first."
        )
    if yaml and not (to in targets() and targets()[to].config):
        able = " or ".join(name for name, target in targets().items() if target.config)
        raise ScheduleError(Argument("yaml"), f" is for the target {able}.")
    if to == "lrplan":
        return _to_own(schedule, stop, approximate, notes)
    if to == "python":
        found = _check_function(curve, stop)
        return _conversion(found, "schedule", {}, python_code(curve.node), notes)
    if curve.relative and not targets()[to].rates:
        raise ScheduleError(
            f"The schedule has no peak, and {to} has no optimizer's rate for it to multiply. Give "
            "it one, as in cosine(3e-4, ...), or with replace(peak=3e-4)."
        )
    return _to_library(schedule, to, stop, approximate, yaml, notes)


def _to_library(
    schedule: Schedule, to: str, stop: int, approximate: bool, yaml: bool, notes: list[str]
) -> Conversion:
    curve = curve_of(schedule)
    target = targets()[to]
    candidates = _candidates(schedule, to, target, stop)
    if yaml:
        candidates = _as_configs(candidates, target, curve)
    (name, params), theirs, found = _nearest(curve, stop, candidates)
    if not found.same and (wrapped := _wrapped_function(target, curve, stop, notes)):
        return wrapped
    if theirs.plateau:
        notes.clear()
    if theirs.stride > 1 and target.rates:
        notes.append(f"Step this scheduler once an epoch, after every {theirs.stride:,} updates.")
    if not found.same:
        notes.append(f"{to} cannot express this schedule. {_departure(name, curve, theirs, found)}")
        if not approximate:
            notes += [target.function_note] if target.function_note else []
            return _conversion(found, None, None, None, notes)
    elif curve.total and _error(curve, theirs, sample(2 * stop, curve, theirs)) > _TOLERANCE:
        notes.append(f"The two part after the run's {stop:,} steps, so do not train longer.")
    if yaml:
        code = _config_text(target, name, params, curve)
        notes.append("Remove any warmup_ratio and lr_scheduler_kwargs that the config has already.")
    else:
        code = _relative_code(target, name, params) if curve.relative else target.code(name, params)
    return _conversion(found, name, params, code, notes)


def _wrapped_function(
    target: Target, curve: Curve, stop: int, notes: list[str]
) -> Conversion | None:
    """Write the curve as a function inside a scheduler such as `LambdaLR`, if that is possible."""
    if not target.from_function:
        return None
    scheduler = target.from_function(None if curve.relative else curve.peak)
    try:
        function = python_code(curve.node, scheduler.imports)
    except ScheduleError:  # The curve is too large to write out.
        return None
    code = f"{function}\n\n{scheduler.code}"
    return _conversion(_check_function(curve, stop), scheduler.name, None, code, notes)


def _departure(name: str, curve: Curve, nearest: Curve, found: Difference) -> str:
    step = found.max_step
    return (
        f"The nearest, {name}, departs at step {found.first_step:,}, and most at step {step:,}: "
        f"{rate_label(nearest.value(step))} for {rate_label(curve.value(step))}, which is "
        f"{100 * found.max_error:.3g}% of the peak."
    )


def _to_own(schedule: Schedule, stop: int, approximate: bool, notes: list[str]) -> Conversion:
    from lrplan.analysis._recipes import own_schedules

    curve = curve_of(schedule)
    candidates = ((each, curve_of(each)) for each in own_schedules(schedule, stop))
    own, ours, found = _nearest(curve, stop, candidates)
    if not found.same:
        nearest = _departure(brief(own, 300), curve, ours, found)
        notes.append(f"No recipe gives this curve, though its dialect does. {nearest}")
        if not approximate:
            return _conversion(found, None, None, None, notes)
    if curve.total and ours.total != curve.total:
        notes.append(f"The run stops at step {curve.total:,}, before this schedule's own end.")
    call = call_of(own)
    params = None if call.of else plain_data(_without_defaults(call))
    return _conversion(found, call.name, params, f"{own}\n", notes)


def _without_defaults(call: Call) -> dict[str, Any]:
    defaults = BUILDERS[call.name].parameters.defaults.items()
    return {key: value for key, value in call.args.items() if (key, value) not in defaults}


def _config_text(target: Target, name: str, params: dict[str, Any], curve: Curve) -> str:
    import yaml

    assert target.config
    keys = target.config(name, params | {"lr": None} if curve.relative else params, curve.total)
    return yaml.safe_dump(keys, sort_keys=False)


def _as_configs(
    candidates: Iterable[tuple[Proposal, Curve]], target: Target, curve: Curve
) -> Iterator[tuple[Proposal, Curve]]:
    """Write each proposal as a config, and yield it with the curve that the config is read as."""
    for (name, params), _ in candidates:
        if not (curve.relative and any(params.get(key) for key in target.rates if key != "lr")):
            text = _config_text(target, name, params, curve.replace(relative=False))
            with contextlib.suppress(ScheduleError):
                read = read_text_source(text).schedule
                yield (name, params), curve_of(read if curve.total else read.over(ENDLESS))


def _relative_code(target: Target, name: str, params: dict[str, Any]) -> str:
    """Write a scheduler that was found for a peak of 1 in terms of the optimizer's rate."""

    def in_terms_of_lr(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: in_terms_of_lr(key, item) for key, item in value.items()}
        if isinstance(value, list):
            return [in_terms_of_lr(key, item) for item in value]
        if key in target.rates and value:
            return Code("lr" if value == 1 else f"{python_literal(value)} * lr")
        return value

    options = in_terms_of_lr("", params)
    if options.get("lr") == "lr":
        options["lr"] = None  # The optimizer has it already.
    code = target.code(name, options)
    imports, _, rest = code.partition("\n\n")
    if not re.search(r"(=|\*|:) ?lr\b", rest):
        return code
    return (
        f"{imports}\n\n# This scheduler takes rates, so all parameter groups must share one.\n"
        f'(lr,) = {{group["lr"] for group in optimizer.param_groups}}\n{rest}'
    )


def _conversion(
    found: Difference, name: str | None, params: Any, code: str | None, notes: list[str]
) -> Conversion:
    return Conversion(
        found.same, name, params, code, found.max_error, found.first_step, found.checked, (*notes,)
    )


def _check_function(curve: Curve, stop: int) -> Difference:
    """Compare a curve with the function that is written for it, which holds no user's text."""
    scope: dict[str, Any] = {}
    exec(python_code(curve.node), scope)  # noqa: S102

    def values(steps: np.ndarray) -> np.ndarray:
        return np.fromiter(map(scope["schedule"], steps.tolist()), float, len(steps))

    return compare(curve, values, stop, _TOLERANCE, curve.peak)


def _candidates(
    schedule: Schedule, to: str, target: Target, stop: int
) -> Iterator[tuple[Proposal, Curve]]:
    """Build each proposal as a dialect, and drop those that the library would refuse."""
    proposals = []
    call = call_of(schedule)
    if call.name.startswith(f"{to}."):  # It is the target's own scheduler already.
        given = _without_defaults(call)
        if given.keys() <= BUILDERS[call.name].parameters.named.keys() - set(target.lacks):
            proposals.append((call.name.partition(".")[2], plain_data(given)))
    for features in curve_features(curve_of(schedule), stop):
        proposals += target.proposals(features)
    epochs = replace(schedule.run, length=None)
    for name, params in proposals:
        with contextlib.suppress(ScheduleError):
            theirs = curve_of(dialect(f"{to}.{name}", **params).over(epochs))
            if not theirs.missing_facts:
                yield (name, params), theirs


def _nearest(
    curve: Curve, stop: int, candidates: Iterator[tuple[Offer, Curve]]
) -> tuple[Offer, Curve, Difference]:
    """Return the first proposal that is exact, or else the one that is nearest on average."""
    tried = []
    for proposal, theirs in candidates:
        if _error(curve, theirs, sample(stop, curve, theirs)) <= _TOLERANCE:
            found = compare(curve, theirs, stop, _TOLERANCE, curve.peak)
            if found.same:
                return proposal, theirs, found
        tried.append((proposal, theirs))
    if not tried:
        raise ScheduleError(
            "The target refuses every scheduler that comes near this schedule. "
            "Run check on it: its warm-up may outlast the run."
        )
    steps = sample(stop, curve)
    wanted = values_at(curve.node, steps)
    proposal, theirs = min(
        tried, key=lambda t: np.square(values_at(t[1].node, steps) - wanted).sum()
    )
    return proposal, theirs, compare(curve, theirs, stop, _TOLERANCE, curve.peak)


def _error(a: Curve, b: Curve, steps: np.ndarray) -> float:
    return float(abs(values_at(a.node, steps) - values_at(b.node, steps)).max()) / (a.peak or 1)
