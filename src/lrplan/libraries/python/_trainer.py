"""A rate that is a formula of the step, and the reader of what was found in a script."""

from __future__ import annotations

import ast
import math
from typing import Annotated, Any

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


@kit.register("python.formula")
def formula(span: kit.Span, *, rate: Annotated[str, kit.formula_text]) -> kit.Curve:
    """An expression in `step`, `total` and `steps_per_epoch`, in Python's syntax."""
    nodes = list(ast.walk(kit.Expression(rate).tree))
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    facts = {"total": span.step(span.end)} if "total" in names else {}
    if "steps_per_epoch" in names:
        facts["steps_per_epoch"] = span.steps_per_epoch(math.ceil)
    numbers: list[Any] = [node.value for node in nodes if isinstance(node, ast.Constant)]
    # Without a run, the largest number in the formula shows how far it is meant to go.
    shown = min(
        math.ceil(1.25 * max(100, *numbers, 0) * facts.get("steps_per_epoch", 1)), kit.MAX_STEP
    )
    curve = kit.sampled_curve(
        kit.Expression(rate, tuple(facts.items())),
        kit.run_steps(span) or shown,
        numbers,
        is_run=bool(span.length),
    )
    return curve.replace(preview_steps=shown, horizon=kit.first_length(facts.get("total")))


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
        schedule = (
            kit.dialect("python.formula", rate=rate)
            if isinstance(rate, str)
            else kit.constant(rate)
        )
    elif "scheduler" in config.tree:
        schedule = _scheduler(config)
    else:
        schedule = kit.constant(kit.optimizer_rate(config, "lr", config.peek("optimizer")))
        config.notes.append("The script has no scheduler, so the optimizer's rate stays.")
    length = config.facts.length
    if length is None or not any(
        isinstance(value, Unknown) for value in config.peek("run").values()
    ):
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
        return schedule if interval == "step" else _each_epoch(lr, options)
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


def _each_epoch(lr: float, options: dict[str, Any]) -> kit.Schedule:
    """MegEngine's one scheduler has the curve of its namesake in torch."""
    return kit.dialect("torch.MultiStepLR", lr=lr, interval="epoch", **options)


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
