"""nanotron: its one schedule, and its configs."""

from __future__ import annotations

from typing import Annotated

from lrplan.configs import Config
from lrplan.libraries import kit


@kit.register("nanotron.schedule")
def schedule(
    span: kit.Span,
    *,
    learning_rate: kit.Rate,
    lr_warmup_steps: kit.Steps = 0,
    lr_warmup_style: Annotated[str, kit.one_of("linear", "constant")] = "linear",
    lr_decay_style: Annotated[str, kit.one_of("linear", "cosine", "1-sqrt")] = "linear",
    lr_decay_steps: kit.Steps | None = None,
    lr_decay_starting_step: kit.Steps | None = None,
    min_decay_lr: kit.Rate | None = None,
) -> kit.Curve:
    """The decay's length leaves out the warm-up. Without `min_decay_lr` there is no decay."""
    lr, warmup, start = learning_rate, lr_warmup_steps, lr_decay_starting_step
    if (length := lr_decay_steps) is None:
        length = span.step(span.end) - warmup - (start or 0)
    is_linear = lr_warmup_style == "linear"
    rise = kit.Ramp(0.0, lr, max(warmup, 1)) if is_linear else kit.Const(lr)
    floor = lr if min_decay_lr is None else min_decay_lr
    steps = max(warmup, 1) if is_linear else 0  # Even without a warm-up, step 0 is at rate 0.
    return kit.trapezoid(
        lr,
        rise,
        steps,
        warmup if start is None else start,
        length,
        floor,
        kit.SHAPES[lr_decay_style],
    )


def _read(config: Config) -> kit.Schedule:
    options = kit.read_section(
        config, kit.options_of("nanotron.schedule"), "optimizer.learning_rate_scheduler"
    )
    return kit.dialect("nanotron.schedule", **options).over(
        kit.count("train_steps", config.get("tokens.train_steps"))
    )


TRAINER = kit.Trainer(
    "nanotron",
    _read,
    matches=lambda tree: kit.has_keys(tree, "optimizer", "learning_rate_scheduler"),
)
