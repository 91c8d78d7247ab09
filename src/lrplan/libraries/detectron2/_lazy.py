"""detectron2's lazy configs, whose `lr_multiplier` is one of fvcore's schedulers."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from lrplan.configs import Config
from lrplan.libraries import kit
from lrplan.libraries.detectron2._schedulers import FUDGE


def is_lazy(tree: Mapping[str, Any]) -> bool:
    """Return whether this is a lazy config that trains."""
    return "lr_multiplier" in tree and kit.has_keys(tree, "train", "max_iter")


def read_lazy(config: Config) -> kit.Schedule:
    """Write the multiplier as a formula of the step."""
    total = kit.count("max_iter", config.get("train.max_iter"))
    factor = _multiplier(config, "lr_multiplier", f"(step / {total})", 0)
    lr = kit.rate("lr", config.get("optimizer.lr"))
    return kit.dialect("python.formula", rate=f"{lr} * ({factor})").over(total)


def _multiplier(config: Config, key: str, where: str, depth: int) -> str:
    """Write a scheduler as a formula of `where`, the share of the run that is done."""

    def number(name: str) -> float:
        return kit.rate(name, config.get(f"{key}.{name}"))

    name = str(config.get(f"{key}._target_")).rpartition(".")[2].removesuffix("ParamScheduler")
    match name:
        case "Warmup" if not depth:
            return _warmup(config, key, where)
        case "MultiStep":
            return _multi_step(config, key, where)
        case "Constant":
            return f"{number('value')}"
        case "Linear" | "Cosine":
            start, end = number("start_value"), number("end_value")
            left = f"1 - {where}" if name == "Linear" else f"0.5 + 0.5 * cos({math.pi} * {where})"
            return f"{end} + {start - end} * ({left})"
        case "Exponential":
            return f"{number('start_value')} * {number('decay')} ** {where}"
        case "PolynomialDecay":
            return f"{number('base_value')} * (1 - {where}) ** {number('power')}"
    raise kit.UnreadableError(
        f"{key} is a {kit.brief(name)} scheduler, which is not drawn.", key="_target_"
    )


def _warmup(config: Config, key: str, where: str) -> str:
    length = kit.share("warmup_length", config.get(f"{key}.warmup_length"))
    rescales = config.get(f"{key}.rescale_interval", False)

    def main(at: str) -> str:
        return f"({_multiplier(config, f'{key}.scheduler', at, 1)})"

    first, last = (
        kit.dialect("python.formula", rate=main(at))(0)
        for at in ("0", "0" if rescales else f"{length}")
    )
    start = kit.rate("warmup_factor", config.get(f"{key}.warmup_factor")) * first
    method = kit.read_choice(config, f"{key}.warmup_method", ("linear", "constant"), "linear")
    rise = f"{start} + {last - start} * {where} / {length}" if method == "linear" else f"{start}"
    rest = main(f"(({where} - {length}) / {1 - length})" if rescales else where)
    return f"{rest} if {where} + {FUDGE} > {length} else {rise}"


def _multi_step(config: Config, key: str, where: str) -> str:
    values = kit.list_of(kit.rate)("values", config.get(f"{key}.values"))
    milestones = config.get(f"{key}.milestones", None)
    updates = (
        config.get(f"{key}.num_updates", None) if milestones else config.get(f"{key}.num_updates")
    )
    if not milestones:
        width = math.ceil(kit.count("num_updates", updates) / max(len(values), 1))
        milestones = [width * i for i in range(1, len(values))]
    milestones = list(kit.list_of(kit.rate)("milestones", milestones))
    updates = milestones.pop() if updates is None else kit.count("num_updates", updates)
    message = "values needs one entry more than there are milestones before the end. Mend one."
    kit.require(len(values) == len(milestones) + 1, message, key="values")
    at = f"({where} + {FUDGE}) * {updates}"
    tests = (
        f"{v} if {at} < {math.ceil(m)} else " for v, m in zip(values, milestones, strict=False)
    )
    return f"{''.join(tests)}{values[-1]}"
