"""OLMo-core: its schedulers, which count the first update as 1, and its training scripts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from lrplan.configs import Config, Script, Tree
from lrplan.libraries import kit

_NAMES = ("CosWithWarmup", "LinearWithWarmup", "ConstantWithWarmup", "WSD")


@kit.register("olmo_core.scheduler")
def scheduler(
    span: kit.Span,
    *,
    name: Annotated[str, kit.one_of(*_NAMES)],
    lr: kit.Rate,
    t_max: kit.Total[kit.Count] | None = None,
    warmup: kit.Steps = 0,
    warmup_fraction: kit.Rate = 0.0,
    warmup_min_lr: kit.Rate = 0.0,
    alpha_f: kit.Rate = 0.1,
    decay: kit.Steps | None = None,
    decay_fraction: kit.Rate = 0.1,
    decay_min_lr: kit.Rate = 0.0,
) -> kit.Curve:
    """A class of `olmo_core.optim` by its name. `decay` and what follows it are for `WSD`."""
    total = t_max or span.step(span.end)
    warmup = warmup or round(total * warmup_fraction)
    length, floor = total - warmup, lr if name == "ConstantWithWarmup" else lr * alpha_f
    if name == "WSD":
        length, floor = round(total * decay_fraction) if decay is None else decay, decay_min_lr
    rise, shape = (
        kit.Ramp(warmup_min_lr, lr, warmup).after(-1),
        kit.COSINE if name[:3] == "Cos" else kit.LINEAR,
    )
    curve = kit.trapezoid(lr, rise, warmup - 1, total - length - 1, length, floor, shape)
    return curve.replace(horizon=kit.first_length(t_max))


def _in_script(script: Script) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Put a script's train module, trainer and data loader together, if it has one of each."""
    tree = Tree()
    classes = {
        "train_module": r"\w*TrainModuleConfig",
        "trainer": "TrainerConfig",
        "data_loader": r"\w*DataLoaderConfig",
    }
    for key, name in classes.items():
        calls = {call.site.line: call for call in script.calls(rf"olmo_core\.[\w.]*\b{name}")}
        for line, call in calls.items() if len(calls) == 1 else ():
            tree.put(key, script.options(call), line)
    if "train_module" in tree and "trainer" in tree:
        yield "", tree


def _length(config: Config, key: str) -> int | str:
    unit = str(config.get(f"{key}._target_")).rpartition(".")[2]
    if unit not in ("steps", "tokens", "epochs"):
        raise kit.UnreadableError(
            f"{key} is given by {kit.brief(unit)}, which is not read.", key=key
        )
    amount = kit.count(key, config.get(f"{key}._args_.0"))
    if unit == "tokens":
        return -(
            -amount // kit.count("global_batch_size", config.get("data_loader.global_batch_size"))
        )
    return amount if unit == "steps" else f"{amount} epochs"


def _read(config: Config) -> kit.Schedule:
    options = config.section("train_module.scheduler")
    name = str(options.pop("_target_", "no scheduler")).rpartition(".")[2]
    if (
        name not in _NAMES
        or options.pop("_args_", None)
        or "tokens" in str(options.pop("units", ""))
    ):
        raise kit.UnreadableError(
            f"{kit.brief(name)} is drawn only if it is one of {', '.join(_NAMES)}, in steps."
        )
    options = {key.removesuffix("_steps"): value for key, value in options.items()}
    length = (
        _length(config, "trainer.max_duration")
        if config.peek("trainer.max_duration")
        else "1 epoch"
    )
    schedule = kit.dialect(
        "olmo_core.scheduler", name=name, lr=config.get("train_module.optim.lr"), **options
    )
    if config.peek("trainer.hard_stop") and isinstance(
        stop := _length(config, "trainer.hard_stop"), int
    ):
        config.notes.append(f"hard_stop ends the run at step {stop:,}, and leaves the schedule be.")
    return schedule.over(length)


TRAINER = kit.Trainer("olmo-core", _read, script=_in_script)
