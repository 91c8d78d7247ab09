"""Any schedule as a OneFlow scheduler: always in eager mode, and most under `nn.Graph`."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping
from typing import Any

from lrplan.adapters.oneflow._graph import native_form
from lrplan.core import Plateau, Schedule, ScheduleError, bad_value, requires_extra
from lrplan.scheduler import BaseScheduler, Driver, RateSchedules, calling_frame, is_rate

with requires_extra("oneflow"):
    from oneflow.optim import Optimizer
    from oneflow.optim.lr_scheduler import _LRScheduler

__all__ = ["Scheduler"]

_GRAPH_STEP = "System-Train-TrainStep"


class Scheduler(BaseScheduler, _LRScheduler):
    """Sets a OneFlow optimizer's values from schedules. Call `step()` after each update.

    The arguments and methods are those of `lrplan.adapters.torch.Scheduler`. `last_step` counts
    the updates done. It can also be the `lr_sch` of `nn.Graph.add_optimizer`.
    """

    _COUNTER = "last_step"
    _graph: Callable[[], Any] = staticmethod(lambda: None)

    def __init__(
        self,
        optimizer: Optimizer,
        schedule: RateSchedules,
        *,
        plateau: Plateau | None = None,
        on_change: str = "error",
        check_loop: bool = True,
        **hyperparameters: Any,
    ) -> None:
        if not isinstance(optimizer, Optimizer):
            raise bad_value("optimizer", optimizer, "is not a OneFlow optimizer.")
        self._driver = Driver(
            _PlainGroups(optimizer), schedule, hyperparameters, plateau, on_change
        )
        self._described = 0
        self._checks_loop = check_loop
        super().__init__(optimizer)
        self._watch_optimizer(optimizer)
        self._rebase()

    def step(self) -> None:
        """Move on by one update."""
        self._advance()

    def _go_to(self, step: int) -> None:
        """Go to a step, unless a graph has run and so keeps a count of its own."""
        if (count := self._graph_step()) not in (None, step):
            raise ScheduleError(
                f"The nn.Graph is at step {count}, and seek cannot move it to {step}. "
                "Seek, or load the scheduler, before the graph first runs."
            )
        super()._go_to(step)

    def _graph_step(self) -> int | None:
        graph = self._graph()
        if graph is None or not graph._is_compiled:
            return None
        return int(graph.state_dict()[_GRAPH_STEP].numpy().item())

    def _optimizer_step_count(self) -> int | None:
        return int(self.optimizer._state["step"]) or None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_graph"}

    def get_lr(self, base_lr: float, step: int) -> float:
        """Return the rate at a step, for the first group with that entry in `base_lrs`."""
        return self._driver.rates(step)[self.base_lrs.index(base_lr)]

    def state_dict(self) -> dict[str, Any]:
        """Return the state. Under a graph, the step is the graph's own."""
        if (count := self._graph_step()) is not None:
            self.seek(count)
        return super().state_dict()

    def _load_optimizer(self, optimizer: Any, *args: Any, **keywords: Any) -> None:
        super()._load_optimizer(optimizer, *args, **keywords)
        self._rebase()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue a saved run, and write its values into the optimizer at once."""
        super().load_state_dict(state_dict)
        self._rebase()

    def _apply_edit(self, edited: dict[str, Schedule]) -> None:
        if self._described:
            raise ScheduleError(
                "An nn.Graph holds the schedule that it was built with. Edit the scheduler after "
                "loading a checkpoint, before the graph first runs."
            )
        super()._apply_edit(edited)
        self._rebase()

    def _rebase(self) -> None:
        """Make each group's peak its `initial_lr`, which a graph's curves all start from."""
        groups = zip(
            self._driver.group_schedules(), _PlainGroups(self.optimizer).param_groups, strict=True
        )
        # A graph multiplies by `lr_scale` itself.
        peaks = [s.peak * ratio / (group.get("lr_scale") or 1) for (s, ratio), group in groups]
        if any(peaks):  # Zeros would lose the groups' ratios.
            for group, peak in zip(self.optimizer.param_groups, peaks, strict=True):
                group["initial_lr"] = peak
            self.base_lrs: list[float] = peaks

    def _generate_conf_for_graph(self, lr_conf: Any) -> None:
        """Describe one group's curve. OneFlow asks for each in turn, without saying which."""
        from google.protobuf.json_format import ParseDict

        if self.plateau or self._driver.fading or not all(map(is_rate, self._driver.schedules)):
            raise ScheduleError(
                "nn.Graph takes no plateau, blends no group's rate, and schedules only the "
                "learning rate. Leave the rest out, or train in eager mode."
            )
        if not self._described and (frame := calling_frame("_generate_config_proto")):
            self._join(frame.f_locals["self"])
        groups = _PlainGroups(self.optimizer).param_groups
        forms = [
            native_form(s, ratio / (group.get("lr_scale") or 1), group["initial_lr"])
            for group, (s, ratio) in zip(groups, self._driver.group_schedules(), strict=True)
        ]
        ParseDict(forms[self._described % len(forms)], lr_conf)
        self._described += 1

    def _join(self, graph: Any) -> None:
        """Agree on the step with a graph that is being built. It applies its own count's rate."""
        self._graph, loaded = weakref.ref(graph), graph._additional_variable_tobe_loaded
        if _GRAPH_STEP in loaded and not self._doubts.is_placed:
            self.seek(int(loaded[_GRAPH_STEP].numpy().item()))
        elif self._updates_done and _GRAPH_STEP not in loaded:
            raise ScheduleError(
                f"The scheduler is at step {self._updates_done}, "
                "but the nn.Graph would start its own "
                "count, and so the schedule, at 0. Load the graph's state too."
            )


class _PlainGroups:
    """An optimizer's groups as the dicts inside them. OneFlow 0.9's are only half like a dict."""

    def __init__(self, optimizer: Optimizer) -> None:
        self._optimizer = optimizer

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        return [g if isinstance(g, dict) else g.options for g in self._optimizer.param_groups]
