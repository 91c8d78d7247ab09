"""Axolotl's configs: the Trainer's arguments under other names, and a few schedulers of its own."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from lrplan.configs import REQUIRED, Config, report_misspelt
from lrplan.libraries import kit

_KEYS = {
    "lr_scheduler_type": "lr_scheduler",
    "num_train_epochs": "num_epochs",
    "warmup_steps": "warmup_steps",  # It takes none of the other scripts' names for these two.
    "max_steps": "max_steps",
}
_FLOOR = "cosine_min_lr_ratio"
_DECAY = "cosine_constant_lr_ratio"
_SHAPES = {
    "cosine": f"(0.5 - 0.5 * cos({math.pi} * {{left}}))",
    "linear": "{left}",
    "rex": "{left} / (0.1 + 0.9 * {left})",
    "constant_with_warmup": "1",
}


def _matches(tree: Mapping[str, Any]) -> bool:
    own = sum(key in tree for key in ("base_model", "sequence_len"))
    common = ("datasets" in tree or "pretraining_dataset" in tree) + ("micro_batch_size" in tree)
    return own > 0 and own + common >= 2 and ("learning_rate" in tree or "lr_scheduler" in tree)


def _adjust(config: Config, call: kit.SchedulerCall) -> kit.Schedule | kit.SchedulerCall:
    _report_other_names(config)
    kit.one_of(*kit.schedulers_of("transformers"), "one_cycle", "rex")(call.key, call.name)
    if not isinstance(call.length, int) or not config.peek("max_steps"):
        call.length = _epochs(config)
    _round_warmup(config, call)
    _report_refusals(config, call.name)
    return call if call.replaced_by else _own_scheduler(config, call)


def _own_scheduler(config: Config, call: kit.SchedulerCall) -> kit.Schedule | kit.SchedulerCall:
    """Return the scheduler that Axolotl puts in place of the Trainer's, or else the call itself."""
    floor, decay = _cosine_shares(config, call.name)
    # Axolotl passes the restarts and the quadratic warm-up to its supervised trainers only.
    is_supervised = not config.peek("rl")
    is_quadratic = kit.boolean("lr_quadratic_warmup", config.get("lr_quadratic_warmup", False))
    is_quadratic = is_quadratic and is_supervised and call.name == "cosine"
    if config.get("jagged_restart_steps", None) and is_supervised:
        if decay or call.name not in _SHAPES or call.name == "rex":
            cause = "jagged_restart_steps is drawn only over a plain cosine, line or constant."
            raise kit.UnreadableError(cause, key="jagged_restart_steps")
        factor = _factor(call, floor, is_quadratic, "(step + 1)")  # Its wrapper counts from 1.
        return _as_formula(call, f"({factor}) * ({_restarts(config, floor or 0.001)})")
    if call.name == "one_cycle":
        return _one_cycle(config, call)
    if call.name == "rex" or is_quadratic:
        clock = "(step + 1)" if call.name == "rex" else "step"
        return _as_formula(call, _factor(call, floor, is_quadratic, clock))
    return _cosine(config, call, floor, decay) if floor and call.name == "cosine" else call


def _cosine_shares(config: Config, name: str) -> tuple[float, float]:
    """Read the floor as a share of the peak, and the decay's end as a share of the run."""
    floor, decay = (kit.rate(key, config.get(key, 0)) for key in (_FLOOR, _DECAY))
    if floor and name not in ("cosine", "rex"):
        config.report("no-effect", _FLOOR, f"{_FLOOR} has no effect with {name}. Use cosine.")
    elif decay and not floor:
        message = f"{_DECAY} has no effect without cosine and a {_FLOOR} above 0. Set those."
        config.report("no-effect", _DECAY, message)
    return floor, decay


def _report_other_names(config: Config) -> None:
    """Report misspelt keys, and the Trainer's names for options that Axolotl has renamed."""
    report_misspelt(config, (_FLOOR, _DECAY), reworded=True)
    for written, meant in _KEYS.items():
        if config.tree.get(written) is not None and config.peek(meant) is None:
            message = f"{written} is not an option of Axolotl. Write {meant}."
            config.report("misspelt", written, message)


def _report_refusals(config: Config, name: str) -> None:
    """Report the options with which Axolotl's validators stop the run before it starts."""
    if config.peek("rl") == "simpo" and config.peek("warmup_ratio"):
        message = "Axolotl refuses warmup_ratio with simpo. Use warmup_steps."
        config.report("refused", "warmup_ratio", message)
    if config.peek("relora") and name == "one_cycle":
        message = "Axolotl refuses one_cycle with relora. Use another scheduler."
        config.report("refused", "lr_scheduler", message)


def _round_warmup(config: Config, call: kit.SchedulerCall) -> None:
    """Axolotl rounds a share down, caps its default at 100 steps, and turns 1 step into 2."""
    options = call.options
    steps = config.peek("warmup_steps")
    share = config.peek("warmup_ratio")
    if steps is not None and kit.real("warmup_steps", config.get("warmup_steps")) % 1:
        message = "Axolotl refuses a warmup_steps that is not whole. For a share, use warmup_ratio."
        config.report("refused", "warmup_steps", message)
    elif steps is not None:
        options.pop("warmup_ratio", None)
    has_both = options.get("num_warmup_steps") and share
    if has_both and kit.rate("warmup_ratio", config.get("warmup_ratio")):
        message = "Axolotl refuses warmup_ratio beside warmup_steps. Remove one."
        config.report("refused", "warmup_ratio", message)
    elif "warmup_ratio" in options:
        is_default = steps is None and share is None
        if is_default:
            config.notes.append("No warm-up is set, so it is 3% of the run, but at most 100 steps.")
        if total := _steps_for_warmup_ratio(config, call):
            whole = int(options.pop("warmup_ratio") * total)
            options["num_warmup_steps"] = min(whole, 100) if is_default else whole
    if options.get("num_warmup_steps") == 1:
        options["num_warmup_steps"] = 2


def _steps_for_warmup_ratio(config: Config, call: kit.SchedulerCall) -> int | None:
    """Count the steps that `warmup_ratio` is a share of. None leaves the ratio to the Trainer."""
    method = config.peek("rl")
    if method in ("grpo", "ebft"):
        return None
    limit = kit.steps_in(config, call.length)
    if not config.peek("max_steps") or config.peek("pretraining_dataset"):
        return limit
    if method:
        why = "With rl, the warm-up is a share of the epochs' steps, and not of max_steps."
        return kit.required_steps(config, _epochs(config), why)
    if config.facts.steps_per_epoch:
        return min(limit or 0, kit.steps_in(config, _epochs(config)) or 0)
    return limit


def _epochs(config: Config) -> int | str | None:
    rounding = math.floor if config.peek("sample_packing") is True else math.ceil
    return kit.read_epochs(config, "num_epochs", 1, lambda steps: rounding(round(steps, 9)))


def _as_formula(call: kit.SchedulerCall, factor: str) -> kit.Schedule:
    rate = f"{call.options['lr']} * ({factor})"
    return kit.with_length(kit.dialect("python.formula", rate=rate), call.length)


def _factor(call: kit.SchedulerCall, floor: float, is_quadratic: bool, n: str) -> str:
    """Write the share of the peak after `n` steps, where no dialect has the curve."""
    share = call.options.get("warmup_ratio")
    warm = f"ceil({share} * total)" if share else call.options.get("num_warmup_steps", 0)
    floor = floor if call.name in ("cosine", "rex") and not is_quadratic else 0
    height = _SHAPES[call.name].format(left=f"max(0, (total - {n}) / max(1, total - {warm}))")
    rise = f"({n} / {warm})" + " ** 2" * is_quadratic
    return f"{rise} if {n} < {warm} else {floor} + {1 - floor} * {height}"


def _restarts(config: Config, low: float) -> str:
    """Write ReLoRA's factor, which dips to `low` at each restart."""
    every = kit.count("jagged_restart_steps", config.get("jagged_restart_steps"))
    defaults = {"jagged_restart_warmup_steps": 10, "jagged_restart_anneal_steps": 1}
    rise, fall = (kit.count(key, config.get(key, None) or n) for key, n in defaults.items())
    at = f"(step + 1) % {every}"
    dip = f"{at} / {rise} if {at} < {rise} else min(1, ({every} - {at}) / {fall})"
    return f"1 if step + 1 < {every - fall} else {low} + {1 - low} * ({dip})"


def _split(call: kit.SchedulerCall) -> tuple[float, int | str, dict[str, Any]]:
    """Return the rate, the warm-up as a length, and the scheduler's own options."""
    own = dict(call.options)
    steps = own.pop("num_warmup_steps", 0)
    share = own.pop("warmup_ratio", 0)
    return own.pop("lr"), f"{100 * share:.10g}%" if share else steps, own


def _cosine(
    config: Config, call: kit.SchedulerCall, floor: float, decay: float
) -> kit.Schedule | kit.SchedulerCall:
    for key, share in ((_FLOOR, floor), (_DECAY, decay)):
        if share > 1:
            raise kit.ScheduleError(
                f"{key}={share:g} is above 1. Give a share, such as 0.1.", key=key
            )
    lr, warmup, own = _split(call)
    call.options = {key: value for key, value in call.options.items() if key not in own}
    if floor == 1:
        config.report("flat-decay", _FLOOR, f"{_FLOOR} is 1, so the cosine never decays. Lower it.")
        call.name = "constant_with_warmup"
    elif 0 < decay < 1:
        total = kit.steps_in(config, call.length)
        rest = f"{100 - 100 * decay:.10g}%" if total is None else total - int(total * decay)
        rise = [kit.ramp(0, lr, over=warmup)] if warmup else []
        fall = kit.ramp(lr, lr * floor, shape="cosine")
        return kit.with_length(kit.chain(*rise, fall, kit.hold(over=rest)), call.length)
    else:
        call.name = "cosine_with_min_lr"
        call.options["min_lr_rate"] = floor
    return call


def _one_cycle(config: Config, call: kit.SchedulerCall) -> kit.Schedule:
    lr, warmup, own = _split(call)
    if kit.steps_in(config, call.length) is None and warmup and not own:
        config.notes.append("Until the steps are known, the turn is drawn a step later than it is.")
        return kit.with_length(kit.one_cycle(lr, rise=warmup, floor=lr / 25e4), call.length)
    total = kit.required_steps(config, call.length, "one_cycle is counted from the run's steps.")
    options = {"max_lr": lr, "total_steps": total, "pct_start": int(warmup) / total}
    return kit.with_length(kit.dialect("torch.OneCycleLR", lr=lr, **options | own), call.length)


TRAINER = kit.Trainer(
    "axolotl",
    like="transformers",
    checked_against="Axolotl 0.21.0",
    keys={
        **_KEYS,
        "num_generations": "trl.num_generations",
        "num_iterations": "trl.num_iterations",
    },
    defaults={
        "learning_rate": REQUIRED,
        "lr_scheduler_type": "cosine",
        "warmup_ratio": 0.03,
        "num_train_epochs": 1,
    },
    ignores="jagged_restart_|^(lr_div_factor|eta_min)$",
    refuses={"relora_steps": "is an older key for restarts (now jagged_restart_steps)"},
    epoch=float,
    adjust=_adjust,
    matches=_matches,
)
