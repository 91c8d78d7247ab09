"""LiBai's schedulers on a PyTorch optimizer, with the attributes and state of OneFlow's."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from lrplan.compat._original import build_dialect
from lrplan.compat._torch import TorchDropIn
from lrplan.core import Schedule, ScheduleError
from lrplan.scheduler import fill_or_replace, remember_initial

_KINDS = {
    "CosineDecayLR": ("WarmupCosineLR", "decay_steps", "alpha"),
    "CosineAnnealingLR": ("WarmupCosineAnnealingLR", "T_max", "eta_min"),
    "StepLR": ("WarmupStepLR", "step_size", "gamma"),
    "MultiStepLR": ("WarmupMultiStepLR", "milestones", "gamma"),
    "ExponentialLR": ("WarmupExponentialLR", "gamma"),
    "PolynomialLR": (
        "WarmupPolynomialLR",
        "max_decay_steps",
        "end_learning_rate",
        "power",
        "cycle",
    ),
}
"""For each of OneFlow's classes, the dialect's name, then the attribute of each argument."""
_LENGTHS = ("decay_steps", "T_max", "max_decay_steps")


class LibaiScheduler(TorchDropIn):
    """A scheduler whose state has OneFlow's layout, so each can load the other's checkpoints."""

    last_step: int
    base_lrs: list[Any]

    def __init__(
        self,
        optimizer: Any,
        kind: str,
        settings: tuple[Any, ...],
        factor: float,
        steps: int,
        method: str,
    ) -> None:
        self.optimizer = optimizer
        self._kind = kind
        bases = [remember_initial(group, "lr") for group in optimizer.param_groups]
        common = {"last_step": -1, "verbose": False, "base_lrs": bases, "_last_lr": bases}
        state = main = common | dict(zip(_KINDS[kind][1:], settings, strict=True))
        if steps:
            state = common | {
                "warmup_factor": factor,
                "warmup_iters": steps,
                "warmup_method": method,
                "warmup_prefix": False,
                "milestones": [steps] * (steps > 0),
                "interval_rescaling": [False] * (steps > 0),
                "schedulers": [main],
            }
        if steps > 0:
            ramp = {"factor": factor}
            if method == "linear":
                end = self._curves_of(state)[bases[0]](steps) / bases[0]
                ramp = {"start_factor": factor, "end_factor": end}
            state["schedulers"] = [common | ramp | {"total_iters": steps}, main]
        self._keys: tuple[str, ...] = ()
        self.load_state_dict(state)
        self.step()

    def _curves_of(self, state: Mapping[str, Any]) -> dict[float, Schedule]:
        """Build the schedule of each base rate."""
        name, *keys = _KINDS[self._kind]
        main = state.get("schedulers", [state])[-1]
        options = {"max_iter": 0} | {"max_iter" if k in _LENGTHS else k: main[k] for k in keys}
        options |= {
            "warmup_factor": state.get("warmup_factor", 0),
            "warmup_iter": state.get("warmup_iters", 0),
            "warmup_method": state.get("warmup_method", "constant"),
        }
        bases = state["base_lrs"]
        curves = {base: build_dialect(f"libai.{name}", lr=base, **options) for base in bases}
        alike = all(math.fabs(base - bases[0]) <= 1e-8 + 1e-5 * bases[0] for base in bases)
        if options["warmup_iter"] > 0 and options["warmup_method"] == "linear" and not alike:
            raise ValueError(
                "LiBai's linear warm-up needs one rate for all parameter groups. Use "
                'warmup_method="constant", or lrplan.adapters.torch.Scheduler.'
            )
        return curves

    def get_lr(self, base_lr: float, step: int) -> float:  # type: ignore[override]
        """Return the rate at a step, for one of the `base_lrs`."""
        return self._curves[base_lr](step)

    def get_last_lr(self) -> list[Any]:
        return list(self._last_lr)

    def step(self) -> None:  # type: ignore[override]
        self.last_step += 1
        self._last_lr = [self.get_lr(base, self.last_step) for base in self.base_lrs]
        for group, rate in zip(self.optimizer.param_groups, self._last_lr, strict=False):
            group["lr"] = fill_or_replace(group["lr"], float(rate))
        if parts := vars(self).get("schedulers"):
            warming = self.last_step < vars(self)["warmup_iters"]
            parts[0 if warming else -1].last_step = self.last_step

    def state_dict(self) -> dict[str, Any]:
        state = copy.deepcopy({key: getattr(self, key) for key in self._keys})
        if "schedulers" in state:
            state["schedulers"] = [vars(part) for part in state["schedulers"]]
        return state

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Load the settings and the step. The rates change at the next `step()`."""
        try:
            state = copy.deepcopy(dict(state_dict))
            curves = self._curves_of(state)
            if "last_step" not in state:
                raise KeyError("last_step")
        except (LookupError, TypeError) as error:
            raise ScheduleError(
                f"This is not a state of {_KINDS[self._kind][0]}: {error!r}."
            ) from None
        if "schedulers" in state:
            state["schedulers"] = [SimpleNamespace(**part) for part in state["schedulers"]]
        for key in self._keys:
            delattr(self, key)
        vars(self).update(state)
        self._curves = curves
        self._keys = tuple(state)
