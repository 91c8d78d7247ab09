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
    length = total - warmup
    floor = lr if name == "ConstantWithWarmup" else lr * alpha_f
    if name == "WSD":
        length = round(total * decay_fraction) if decay is None else decay
        floor = decay_min_lr
    rise = kit.Ramp(warmup_min_lr, lr, warmup).after(-1)
    shape = kit.COSINE if name == "CosWithWarmup" else kit.LINEAR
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
    for call in script.calls(r"olmo_core\.[\w.]*\bBatchSizeSchedulerCallback"):
        tree.put(call.name, True, call.site.line)
    if "train_module" in tree and "trainer" in tree:
        yield "", tree


def _length(config: Config, key: str) -> int | str:
    unit = str(config.get(f"{key}._target_")).rpartition(".")[2]
    if unit not in ("steps", "tokens", "epochs"):
        raise kit.ask_to_trace(f"{key} is given by {kit.brief(unit)}, which is not read.", key)
    amount = kit.count(key, config.get(f"{key}._args_.0"))
    if unit == "tokens":
        batch = kit.count("global_batch_size", config.get("data_loader.global_batch_size"))
        return -(-amount // batch)
    return amount if unit == "steps" else f"{amount} epochs"


def _read(config: Config) -> kit.Schedule:
    options = config.section("train_module.scheduler")
    name = str(options.pop("_target_", "no scheduler")).rpartition(".")[2]
    in_tokens = "tokens" in str(options.pop("units", ""))
    if name not in _NAMES or options.pop("_args_", None) or in_tokens:
        cause = f"{kit.brief(name)} is drawn only if it is one of {', '.join(_NAMES)}, in steps."
        raise kit.ask_to_trace(cause)
    options = {key.removesuffix("_steps"): value for key, value in options.items()}
    _report_refusals(config, options)
    key = "trainer.max_duration"
    length = _length(config, key) if config.peek(key) else "1 epoch"
    if config.peek("trainer.hard_stop"):
        kit.stop_early(config, "trainer.hard_stop", _length(config, "trainer.hard_stop"), length)
    lr = config.get("train_module.optim.lr")
    return kit.dialect("olmo_core.scheduler", name=name, lr=lr, **options).over(length)


def _report_refusals(config: Config, options: Mapping[str, Any]) -> None:
    """Report the lengths that are given both in steps and as a share, or in neither way."""
    section = "train_module.scheduler"
    if ("warmup" in options) == ("warmup_fraction" in options):
        message = "OLMo-core needs exactly one of warmup and warmup_fraction. Set one."
        config.report("refused", section, message)
    written = config.peek(section)
    has_share = not isinstance(written, Mapping) or written.get("decay_fraction", 0.1) is not None
    if ("decay" in options) == has_share:
        message = "WSD needs exactly one of decay and decay_fraction, which is 0.1 unless None."
        config.report("refused", section, message)


TRAINER = kit.Trainer(
    "olmo-core",
    _read,
    checked_against="OLMo-core 3.0.0",
    refuses={"BatchSizeSchedulerCallback": "scales the rate with the batch size"},
    script=_in_script,
)
