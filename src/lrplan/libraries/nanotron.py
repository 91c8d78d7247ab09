"""nanotron: its one schedule, and its configs."""

from __future__ import annotations

from typing import Annotated

from lrplan.configs import Config
from lrplan.libraries import kit

_SECTION = "optimizer.learning_rate_scheduler"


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
    lr = learning_rate
    warmup = lr_warmup_steps
    start = lr_decay_starting_step
    if (length := lr_decay_steps) is None:
        length = span.step(span.end) - warmup - (start or 0)
    is_linear = lr_warmup_style == "linear"
    rise = kit.Ramp(0.0, lr, max(warmup, 1)) if is_linear else kit.Const(lr)
    floor = lr if min_decay_lr is None else min_decay_lr
    steps = max(warmup, 1) if is_linear else 0  # Even without a warm-up, step 0 is at rate 0.
    fall_from = warmup if start is None else start
    return kit.trapezoid(lr, rise, steps, fall_from, length, floor, kit.SHAPES[lr_decay_style])


def _read(config: Config) -> kit.Schedule:
    options = kit.read_section(config, kit.options_of("nanotron.schedule"), _SECTION)
    total = kit.count("train_steps", config.get("tokens.train_steps"))
    warmup = kit.count("lr_warmup_steps", options.get("lr_warmup_steps", 0), least=0)
    if "lr_warmup_style" not in options:
        message = "nanotron refuses a config without lr_warmup_style. Set it to linear or constant."
        config.report("refused", _SECTION, message)
    if "lr_decay_starting_step" in options:  # The config fills this in, whenever the decay starts.
        options.setdefault("lr_decay_steps", max(total - warmup, 0))
    if not warmup and options.get("lr_decay_steps") == 0:
        message = "With no warm-up and lr_decay_steps=0, nanotron squares the rate. Remove the key."
        config.report("suspect-value", f"{_SECTION}.lr_decay_steps", message)
        lr = kit.rate("learning_rate", config.get(f"{_SECTION}.learning_rate"))
        return kit.constant(lr * lr).over(total)
    return kit.dialect("nanotron.schedule", **options).over(total)


TRAINER = kit.Trainer(
    "nanotron",
    _read,
    checked_against="nanotron at 2411b02",
    matches=lambda tree: kit.has_keys(tree, "optimizer", "learning_rate_scheduler"),
)
