"""The run to advise on: what the user stated of its size, completed from the sweeps."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any

from lrplan.core import Argument, ScheduleError, round_digits
from lrplan.peak._scaling import Size, published_rules, scaled_batch
from lrplan.peak._sweeps import Sweep
from lrplan.peak._trials import Scale
from lrplan.peak._valley import fit_valley

# These stand in for what no run states. They are the same for all, so they hardly move the result.
_PARAMS = 3e8
_STEPS = 20_000
_BATCH_SIZE = 256
_SEQ_LEN = 2048


def tokens_of(scale: Scale) -> float | None:
    """Return the tokens that a run trains on, if it states them or all of their factors."""
    if not scale.tokens and scale.steps and scale.batch_size and scale.seq_len:
        return scale.steps * scale.batch_size * scale.seq_len
    return scale.tokens


def size_of(scale: Scale) -> Size:
    """Return a run's size, with a usual value in place of each number that it does not state."""
    batch = (scale.batch_size or _BATCH_SIZE) * (scale.seq_len or _SEQ_LEN)
    tokens = scale.tokens or (scale.steps or _STEPS) * batch
    return Size(scale.params or _PARAMS, tokens, batch)


def with_published_batch(target: Scale, notes: list[str]) -> Scale:
    """Return the target with Step Law's batch size, unless it has one of its own."""
    if target.batch_size:
        return target
    size = size_of(target)
    _, batch = published_rules(size.params, size.tokens)["Step Law"]
    seq_len = target.seq_len or _SEQ_LEN
    notes.append(f"The batch size is Step Law's, in sequences of {seq_len:,.0f} tokens.")
    return target._replace(batch_size=max(round_digits(batch / seq_len, 2), 1), seq_len=seq_len)


def comparable_sweeps(sweeps: list[Sweep], target: Scale) -> list[Sweep]:
    """Take a batch's shape from the target where no run states it. Refuse other missing facts."""
    shape: dict[str, Any] = {
        key: getattr(target, key)
        for key in ("batch_size", "seq_len")
        if not any(getattr(each.scale, key) for each in sweeps)
    }
    sweeps = [
        each._replace(scale=_with_implied_batch(each.scale._replace(**shape))) for each in sweeps
    ]
    for sweep in sweeps:
        if key := _missing_fact(sweep.scale, target):
            raise ScheduleError(
                f"The runs do not state their {key}, so they cannot be carried over to another "
                f"number. Give a table with a column {key}, or have the runs' names or configs say "
                f"{key}=N. For a longer run of the same model, give only ",
                Argument("steps"),
                ".",
            )
    return sweeps


def _with_implied_batch(scale: Scale) -> Scale:
    """Complete a batch's shape so that it holds the run's tokens per step, if those are known."""
    if not (scale.tokens and scale.steps) or (scale.batch_size and scale.seq_len):
        return scale
    per_step = scale.tokens / scale.steps
    if scale.seq_len:
        return scale._replace(batch_size=per_step / scale.seq_len)
    return scale._replace(seq_len=per_step / (scale.batch_size or _BATCH_SIZE))


def _missing_fact(scale: Scale, target: Scale) -> str | None:
    """Return the name of a number that the target states and that is unknown of a run."""
    if target.params and not scale.params:
        return "params"
    if target.tokens and not tokens_of(scale):
        return "tokens"
    if target.steps and not (scale.steps or (scale.batch_size and scale.seq_len and scale.tokens)):
        return "steps"
    return None


def completed_target(target: Scale, sweeps: list[Sweep], notes: list[str]) -> Scale:
    """Fill in what the target leaves out from the largest sweep, and choose its batch size."""
    largest = max(sweeps, key=_by_size_then_loss).scale
    if not any(target):
        if len(sweeps) > 1:
            notes.append(
                f"The runs are {len(sweeps)} sweeps of different sizes. This is for the largest, "
                "at its best batch size."
            )
        return largest
    if target.tokens or target.steps:
        largest = largest._replace(tokens=None, steps=None)
    elif tokens := tokens_of(largest):  # Another batch size then changes the steps.
        largest = largest._replace(tokens=tokens, steps=None)
    scale = Scale(*(asked or known for asked, known in zip(target, largest, strict=True)))
    if target.batch_size or target.steps or not scale.batch_size:
        return scale
    return _with_best_batch(scale, sweeps, notes)


def _by_size_then_loss(sweep: Sweep) -> tuple[float, float, float]:
    size = size_of(sweep.scale)
    return size.params, size.tokens, -sweep.lowest


def _with_best_batch(scale: Scale, sweeps: list[Sweep], notes: list[str]) -> Scale:
    """Choose the batch size, from the sizes at which several were tried."""
    tried: dict[tuple[float, float], dict[float, float]] = defaultdict(dict)
    for sweep in sweeps:
        params, tokens, batch = size_of(sweep.scale)
        tried[params, round_digits(tokens, 2)][batch] = sweep.lowest
    swept = {size: losses for size, losses in tried.items() if len(losses) > 1}
    if not swept:
        notes.append("No size was run at several batch sizes, so the largest sweep's is kept.")
        return scale
    valleys = [fit_valley([*each], [*each.values()], math.inf) for each in swept.values()]
    batch = scaled_batch([Size(*size, 1) for size in swept], valleys, size_of(scale))
    sequences = batch / (scale.seq_len or _SEQ_LEN)
    multiple = 2 ** max(math.floor(math.log2(sequences)) - 2, 0)  # So that devices can share it.
    return scale._replace(batch_size=max(round(sequences / multiple), 1) * multiple)
