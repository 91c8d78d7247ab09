"""MaxText: its one schedule, and its configs and commands."""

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
    warmup, floor = int(total * warmup_steps_fraction), learning_rate * learning_rate_final_fraction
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
    config.spellings = {
        "learning_rate_final_fraction": (
            "learning_rate_final_fraction",
            "cosine_learning_rate_final_fraction",
        )
    }
    options = kit.read_options(config, kit.options_of("maxtext.schedule"))
    timed = kit.whole(
        "learning_rate_schedule_steps", options.pop("learning_rate_schedule_steps", -1)
    )
    steps = kit.whole("steps", config.get("steps"))
    options |= {"learning_rate_schedule_steps": timed} if timed > 0 and timed != steps else {}
    return kit.dialect("maxtext.schedule", **options).over(
        kit.count("steps", timed if steps == -1 else steps)
    )


TRAINER = kit.Trainer("maxtext", _read, matches=_matches, refines=("transformers",))
