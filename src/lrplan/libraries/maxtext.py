"""MaxText: its one schedule, and its configs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any

from lrplan.configs import Config
from lrplan.libraries import kit


@kit.register("maxtext.schedule")
def schedule(
    span: kit.Span,
    *,
    learning_rate: kit.Rate = 3e-5,
    learning_rate_schedule_steps: kit.Total[kit.Count] | None = None,
    lr_schedule_type: Annotated[str, kit.one_of("cosine", "wsd")] = "cosine",
    warmup_steps_fraction: kit.Rate = 0.1,
    learning_rate_final_fraction: kit.Rate = 0.1,
    wsd_decay_steps_fraction: kit.Rate = 0.1,
    wsd_decay_style: Annotated[str, kit.one_of("linear", "cosine")] = "linear",
) -> kit.Curve:
    """The last step of the schedule is at the floor, and any later ones are at 0."""
    total = learning_rate_schedule_steps or span.step(span.end)
    warmup = int(total * warmup_steps_fraction)
    floor = learning_rate * learning_rate_final_fraction
    is_wsd = lr_schedule_type == "wsd"
    length = int(total * wsd_decay_steps_fraction) if is_wsd else total - warmup
    shape = kit.SHAPES[wsd_decay_style if is_wsd else "cosine"]
    rise = kit.Ramp(0.0, learning_rate, warmup)
    main = kit.trapezoid(learning_rate, rise, warmup, total - length, length - 1, floor, shape)
    if not learning_rate_schedule_steps:
        return main
    pieces = (None, total, main), (kit.FLOOR.labelled("zero"), None, kit.Const(0.0))
    return kit.join_phases(*pieces, peak=learning_rate, floor=0.0, horizon=kit.first_length(total))


def _matches(tree: Mapping[str, Any]) -> bool:
    own = ("warmup_steps_fraction", "learning_rate_schedule_steps", "learning_rate_final_fraction")
    return str(tree.get("base_config")).endswith(".yml") or any(key in tree for key in own)


def _read(config: Config) -> kit.Schedule:
    config.inherit("base_config")
    options = kit.read_options(config, kit.options_of("maxtext.schedule"))
    horizon_key = "learning_rate_schedule_steps"
    horizon = kit.whole(horizon_key, options.pop(horizon_key, -1))
    steps = kit.whole("steps", config.get("steps"))
    if horizon > 0 and horizon != steps:
        options[horizon_key] = horizon
    keys = ("warmup_steps_fraction", "wsd_decay_steps_fraction")
    shares = [kit.rate(key, options.get(key, 0.1)) for key in keys]
    if shares[0] > 1 or (options.get("lr_schedule_type") == "wsd" and sum(shares) > 1):
        message = "MaxText refuses a warm-up and a decay that outlast the schedule. Shorten one."
        raise kit.RefusalError(message, key=keys[0])
    schedule = kit.dialect("maxtext.schedule", **options)
    return schedule.over(kit.count("steps", horizon if steps == -1 else steps))


_FLOOR = "learning_rate_final_fraction"

TRAINER = kit.Trainer(
    "maxtext",
    _read,
    checked_against="MaxText 0.2.7",
    keys={_FLOOR: (_FLOOR, f"cosine_{_FLOOR}")},
    ignores=r"^(warmup_(programs|skip)_\w+|enable_model_warmup|moe_\w+|use_batch_split_schedule)$",
    refuses={
        "num_batches": "belongs to reinforcement learning, with a schedule of its own",
        "student_overrides": "belongs to distillation, with a schedule of its own",
    },
    matches=_matches,
    refines=("transformers",),
)
