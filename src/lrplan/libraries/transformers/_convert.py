"""Converting a schedule to `get_scheduler` of transformers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from lrplan.libraries import kit


def _proposals(curve: kit.CurveFeatures) -> Iterator[kit.Proposal]:
    """Propose each scheduler type, with the curve's own warm-up and length."""
    kind = partial(
        kit.propose,
        lr=curve.peak,
        num_warmup_steps=curve.warmup,
        num_training_steps=curve.decay_end,
    )
    share = kit.ratio(curve.floor, curve.peak)
    yield kind("constant_with_warmup" if curve.warmup else "constant")
    yield kind("linear")
    yield kind("cosine")
    yield kind("cosine_with_min_lr", min_lr_rate=share)
    yield kind("polynomial", lr_end=curve.floor, power=curve.power)
    yield kind("inverse_sqrt", timescale=max(round(curve.timescale), 1))
    cycles = max(round((curve.total - curve.warmup) / curve.cycles.first), 1)
    yield kind("cosine_with_restarts", num_training_steps=curve.total, num_cycles=cycles)
    for rise in ("linear", "cosine"):
        for fall in ("linear", "cosine", "1-sqrt"):
            shapes = {"warmup_type": rise, "decay_type": fall}
            yield kind(
                "warmup_stable_decay",
                num_decay_steps=curve.decay_steps,
                min_lr_ratio=share,
                **shapes,
            )
            if curve.decay_end < curve.total:  # The Trainer gives it the whole run's length.
                stable = {"num_stable_steps": curve.decay_start - curve.warmup}
                lengths = {"num_decay_steps": curve.decay_steps, **stable}
                yield kind("warmup_stable_decay", **lengths, min_lr_ratio=share, **shapes)
    if curve.start:
        floor = {"min_lr_rate": share, "warmup_lr_rate": kit.ratio(curve.start, curve.peak)}
        yield kind("cosine_warmup_with_min_lr", **floor)


def _config(name: str, params: dict[str, Any], total: int | None) -> dict[str, Any]:
    """Write the arguments of the Trainer, which TRL and LLaMA-Factory take too."""
    options = {key: value for key, value in params.items() if key != "num_training_steps"}
    keys = {
        "learning_rate": options.pop("lr"),
        "lr_scheduler_type": name,
        "warmup_steps": options.pop("num_warmup_steps", 0),
        "max_steps": total,
        "lr_scheduler_kwargs": options or None,
    }
    return {key: value for key, value in keys.items() if value is not None}


def _code(name: str, params: dict[str, Any]) -> str:
    """Write the lines that build `scheduler` for `optimizer`."""
    options = dict(params)
    lr = options.pop("lr")
    lengths = {
        "num_warmup_steps": options.pop("num_warmup_steps", 0),
        "num_training_steps": options.pop("num_training_steps", None),
    }
    more = {"scheduler_specific_kwargs": options} if options else {}
    setup = kit.set_rate_code(lr)
    # transformers divides lr_end and min_lr by the optimizer's default rate, not by the group's.
    if name == "polynomial" or "min_lr" in options:
        setup += f'optimizer.defaults["lr"] = {kit.python_literal(lr or kit.Code("lr"))}\n'
    call = kit.python_call("get_scheduler", name, kit.Code("optimizer"), **lengths, **more)
    return f"from transformers import get_scheduler\n\n{setup}scheduler = {call}\n"


TARGET = kit.Target(
    _proposals, _code, rates=("lr", "lr_end"), lacks=("warmup_ratio",), config=_config
)
