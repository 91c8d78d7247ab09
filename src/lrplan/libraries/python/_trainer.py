"""The reader of what was found in a script."""

from __future__ import annotations

from typing import Any

from lrplan.configs import Config, Unknown
from lrplan.libraries import kit
from lrplan.libraries.python._finding import schedules
from lrplan.libraries.python._schedulers import scheduler_name

_AS_IN_TRANSFORMERS = {
    "name",
    "num_warmup_steps",
    "num_training_steps",
    "num_cycles",
    "power",
    "lr_end",
}
_NOT_OPTIONS = ("run", "scheduler", "optimizer", "lr", "interval", "verbose", "last_epoch")


def _read(config: Config) -> kit.Schedule:
    try:
        return _schedule(config)
    except kit.ScheduleError as error:
        if error.kind != "invalid" or error.needs:
            raise
        # The library may well take a value that the dialect does not, such as a fractional length.
        raise kit.UnreadableError("This is not drawn. ", *error.parts, key=error.key) from None


def _schedule(config: Config) -> kit.Schedule:
    if "formula" in config.tree:
        rate = config.get("formula")
        is_formula = isinstance(rate, str)
        schedule = kit.dialect("python.formula", rate=rate) if is_formula else kit.constant(rate)
    elif "scheduler" in config.tree:
        schedule = _scheduler(config)
    else:
        schedule = kit.constant(kit.optimizer_rate(config, "lr", config.peek("optimizer")))
        config.notes.append("The script has no scheduler, so the optimizer's rate stays.")
    length = config.facts.length
    is_unknown = any(isinstance(value, Unknown) for value in config.peek("run").values())
    if length is None or not is_unknown:
        length = config.get("run.steps", None) or kit.read_epochs(config, "run.epochs")
    steps_per_epoch = config.facts.steps_per_epoch or config.get("run.steps_per_epoch", None)
    return schedule.over(kit.Run(length, steps_per_epoch=steps_per_epoch))


def _scheduler(config: Config) -> kit.Schedule:
    target = str(config.get("scheduler"))
    name = scheduler_name(target) or ""
    values = {key: config.get(key, None) for key in config.tree if key not in _NOT_OPTIONS}
    options = {key: value for key, value in values.items() if value is not None}
    config.get("options", None)  # It is refused if the call has arguments that are not known.
    if name.startswith(("optax.", "keras.")):
        return kit.dialect(name, **_with_schedules(options))
    lr = kit.optimizer_rate(config, "lr", config.peek("optimizer"))
    interval = kit.read_choice(config, "interval", ("step", "epoch"))
    if name == "torch.LambdaLR":
        return kit.dialect("python.formula", rate=f"{lr!r} * ({options.get('lr_lambda')})")
    length = options.get("num_training_steps")
    if isinstance(length, str) and length.endswith("epochs"):
        del options["num_training_steps"]
    if options.get("name") == "constant":  # `get_scheduler` takes a warm-up with every name.
        options.pop("num_warmup_steps", None)
    if target.startswith("diffusers."):
        options = _as_in_transformers(options)
    if name.startswith("megengine."):
        schedule = kit.dialect(name, lr=lr, **options)
        if interval == "step":
            return schedule
        # MegEngine's dialect has no interval. Its one scheduler has the curve of torch's.
        return kit.dialect("torch.MultiStepLR", lr=lr, interval="epoch", **options)
    if interval == "epoch" and name.startswith("transformers."):
        cause = "This scheduler counts updates, and the script steps it only once an epoch."
        raise kit.UnreadableError(f"{cause} Step it after each update.", key="interval")
    schedule = kit.scheduler_from_class("scheduler", target, lr, options, interval)
    return schedule.over(length) if isinstance(length, str) else schedule


def _as_in_transformers(options: dict[str, Any]) -> dict[str, Any]:
    """Drop the options that Diffusers ignores for a scheduler, and refuse those of its own."""
    if "name" in options:
        kept = {"cosine_with_restarts": "num_cycles", "polynomial": "power"}.get(options["name"])
        options = {
            k: v for k, v in options.items() if k == kept or k not in ("num_cycles", "power")
        }
    if own := options.keys() - _AS_IN_TRANSFORMERS:
        raise kit.UnreadableError(f"Diffusers' own option {min(own)} is not drawn.", key=min(own))
    return options


def _with_schedules(options: dict[str, Any]) -> dict[str, Any]:
    """Write the parts of optax's `join_schedules` as the dialect takes them."""
    if not isinstance(parts := options.get("schedules"), list):
        return options
    names = [str(part.pop("_target_")).rpartition(".")[2] for part in parts]
    pairs = zip(names, map(_with_schedules, parts), strict=True)
    return options | {"schedules": [{"name": name, "params": params} for name, params in pairs]}


TRAINER = kit.Trainer(
    "python", _read, checked_against="torch 2.13.0", script=schedules, ignores="."
)
