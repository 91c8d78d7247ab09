"""The facts about a training run that relate one unit to another."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from itertools import islice
from typing import Any

from lrplan.core._arguments import is_listlike
from lrplan.core._diagnostics import ScheduleError, bad_value, brief, suggest
from lrplan.core._numbers import MAX_PARTS, count, real, whole
from lrplan.core._units import duration, length, period

BatchSize = int | str | tuple[tuple[int | str, int | str], ...]


@dataclass(frozen=True, init=False, repr=False)
class Run:
    """The facts of a training run, which convert epochs, samples and tokens into steps.

    Pass a run to `Schedule.over`. Every fact is optional: if a schedule needs one that is missing,
    the error names it.

    Args:
        length: The length of the run, in steps or in any unit but percent.
        steps_per_epoch: Optimizer updates in one epoch. If it is set, epochs are counted by it
            and not by `dataset_size`.
        dataset_size: Samples in one epoch.
        batch_size: Samples in one update, over all devices and after accumulation, or its
            tokens, as in `"4M tokens"`. A list of `(position, size)` pairs gives the size from
            each position on, starting at 0.
        seq_len: Tokens in one sample.

    >>> run = lp.Run("300B tokens", batch_size=1024, seq_len=4096)
    >>> lp.constant(1e-3).over(run).total
    71526
    """

    length: int | str | None
    steps_per_epoch: int | float | None
    dataset_size: int | None
    batch_size: BatchSize | None
    seq_len: int | None

    def __init__(
        self,
        length: float | str | None = None,
        *,
        steps_per_epoch: float | str | None = None,
        dataset_size: int | str | None = None,
        batch_size: Any = None,
        seq_len: int | str | None = None,
    ) -> None:
        for name, value, accept in (
            ("length", length, _run_length),
            ("steps_per_epoch", steps_per_epoch, _steps_per_epoch),
            ("dataset_size", dataset_size, count),
            ("batch_size", batch_size, _batch_size),
            ("seq_len", seq_len, _size),
        ):
            object.__setattr__(self, name, None if value is None else accept(name, value))

    def __repr__(self) -> str:
        known = known_facts(self)
        first = [repr(known.pop("length"))] if "length" in known else []
        return f"Run({', '.join(first + [f'{key}={value!r}' for key, value in known.items()])})"


def known_facts(run: Run) -> dict[str, Any]:
    """List the facts that are set, by name."""
    return {name: value for name, value in vars(run).items() if value is not None}


def run_from(args: tuple[Any, ...], keywords: Mapping[str, Any]) -> Run:
    """Build a run from arguments that were read from text or a file."""
    names = [field.name for field in fields(Run)]
    for key in keywords:
        if key not in names:
            raise ScheduleError(f"Run has no option {brief(key)}. ", suggest(key, names))
    if len(args) + ("length" in keywords) > 1:
        raise ScheduleError("Run takes one length. Name the other facts, as in batch_size=256.")
    return Run(*args, **keywords)


def merge_runs(run: Run, other: Run) -> Run:
    """Complete `run` with the facts of `other`."""
    if NOTHING_KNOWN in (run, other):
        return other if run == NOTHING_KNOWN else run
    filled = copy.copy(other)  # Both have been checked already.
    vars(filled).update(known_facts(run))
    knows_epochs = filled.steps_per_epoch or (filled.dataset_size and filled.batch_size)
    if isinstance(run.length, str) and isinstance(other.length, int) and not knows_epochs:
        amount, unit = duration(run.length)
        if unit == "epochs":  # "3 epochs" that last 3000 steps show how long an epoch is.
            return replace(filled, steps_per_epoch=float(other.length / amount))
    return filled


def _run_length(name: str, value: Any) -> int | str:
    written = period(name, value)
    if duration(written).unit == "%":
        raise bad_value(name, value, "is a share of itself. Use steps or a unit.")
    return written


def _steps_per_epoch(name: str, value: Any) -> int | float:
    steps = real(name, value)
    if steps < 1:
        raise bad_value(name, value, "is below 1. Count the updates of one epoch.")
    return whole(name, value) if steps.is_integer() else steps


def _size(name: str, value: Any) -> int:
    """Accept a count without a suffix, since "8k" tokens mean 8192 as often as 8000."""
    number = count(name, value)
    if isinstance(value, str) and (suffix := value.strip()[-1].upper()) in "KMBT":
        binary = round(number * 1.024 ** ("KMBT".index(suffix) + 1))
        raise bad_value(name, value, f"could mean {number} or {binary}. Write the number in full.")
    return number


def _one_batch(name: str, value: Any) -> int | str:
    """Accept a count of samples, or an amount of tokens."""
    if not (isinstance(value, str) and value.strip().lower().endswith(("token", "tokens"))):
        return _size(name, value)
    if duration(written := period(name, value)).amount.denominator != 1:
        raise bad_value(name, value, "is not a whole number of tokens.")
    return written


def _batch_size(name: str, value: Any) -> BatchSize:
    if not is_listlike(value):
        return _one_batch(name, value)
    value = [[*islice(v, 3)] if is_listlike(v) else v for v in islice(value, MAX_PARTS + 1)]
    example = 'Write it like [(0, 256), ("1B tokens", 1024)].'
    if not 0 < len(value) <= MAX_PARTS or any(
        not isinstance(pair, list) or len(pair) != 2 for pair in value
    ):
        raise bad_value(name, value, f"is not 1 to {MAX_PARTS} (position, size) pairs. {example}")
    pairs = tuple((length(f"{name} position", at), _one_batch(name, size)) for at, size in value)
    if pairs[0][0] != 0 or any(duration(at).unit == "%" for at, _ in pairs):
        raise bad_value(name, value, f"must start at position 0 and use no percentages. {example}")
    return pairs if len({size for _, size in pairs}) > 1 else pairs[0][1]


NOTHING_KNOWN = Run()
