"""Backward passes and updates that do nothing.

The last real gradients stay in place, so that a job which looks at them finds some.
"""

from __future__ import annotations

import weakref
from functools import partial
from typing import Any, Callable

from .._patching import after_import, around
from ._state import DryState, nothing


def prepare(state: DryState) -> None:
    """Wrap the optimizers, the gradient scalers and the functions that work on gradients."""
    torch = state.torch
    gradients = _Gradients(state)
    state.replace(torch.autograd, "backward", gradients.backward)
    state.replace(torch.autograd, "grad", gradients.grad)
    state.replace(torch.optim.Optimizer, "zero_grad", nothing)
    for module in (torch.nn.utils, torch.nn.utils.clip_grad):
        state.replace(module, "clip_grad_norm_", gradients.norm)
        state.replace(module, "clip_grad_value_", nothing)
    after_import("accelerate.accelerator", partial(_prepare_accelerate, state))
    around(torch.optim.Optimizer, "__init__", _Steps(state).build)
    scaler = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler
    around(scaler, "__init__", _build_scaler)
    after_import("deepspeed.runtime.engine", partial(_prepare_deepspeed, state))


class _Gradients:
    def __init__(self, state: DryState) -> None:
        self._state = state
        self._torch = state.torch
        self._zeros: dict[Any, Any] = {}
        self._device = None

    def backward(self, *_: Any, **__: Any) -> None:
        """Give zeros to the parameters that have no gradient, such as those of a later stage."""
        self._state.note_effect()
        self._state.on_backward()
        for optimizer in self._state.optimizers():
            for group in optimizer.param_groups:
                parameters = group["params"]
                if parameters and parameters[0].grad is None and parameters[0].requires_grad:
                    self._fill(parameters)

    def _fill(self, parameters: list[Any]) -> None:
        for parameter in parameters:
            if parameter.grad is None and parameter.requires_grad:
                form = type(parameter), parameter.shape, parameter.dtype, parameter.device
                if form not in self._zeros:
                    self._zeros[form] = self._torch.zeros_like(parameter)
                parameter.grad = self._zeros[form]

    def grad(self, _: Any, outputs: Any, inputs: Any, *args: Any, **more: Any) -> tuple[Any, ...]:
        """Stand in for `torch.autograd.grad`."""
        tensors = [inputs] if isinstance(inputs, self._torch.Tensor) else inputs
        zeros = tuple(self._torch.zeros_like(each) for each in tensors)
        if more.get("create_graph"):
            return tuple(each.requires_grad_().clone() for each in zeros)
        return zeros

    def norm(self, _: Any, parameters: Any, *args: Any, **more: Any) -> Any:
        """Stand in for `clip_grad_norm_`."""
        if self._device is None:
            first = next(iter(parameters), None) if not hasattr(parameters, "grad") else parameters
            self._device = getattr(first, "device", None)
        return self._torch.ones((), device=self._device)


class _Steps:
    """Leaves the arithmetic out of `step`, inside torch's wrapper, so that its hooks still run.

    The `step` of torch's own classes is only arithmetic. Any other may also set the rate, so it
    runs on groups without parameters. If it cannot work on none, it runs for real.
    """

    def __init__(self, state: DryState) -> None:
        self._state = state
        self._seen: set[type] = set()
        self._works_without_parameters: dict[type, bool] = {}
        self._counts: weakref.WeakKeyDictionary[Any, _Count] = weakref.WeakKeyDictionary()

    def build(self, build: Callable[..., None], optimizer: Any, /, *args: Any, **more: Any) -> None:
        base = self._state.torch.optim.Optimizer
        new_classes = {*type(optimizer).__mro__} - self._seen - {base}
        # One without a `step` of its own counts as seen too, as torch is about to give it the
        # wrapper that runs the hooks.
        self._seen |= new_classes
        for kind in new_classes:
            if "step" in vars(kind):
                is_torchs = kind.__module__.startswith("torch.optim.")
                self._state.replace(kind, "step", self._no_step if is_torchs else self._empty_step)
        build(optimizer, *args, **more)

    def _no_step(self, _: Any, optimizer: Any, closure: Any = None) -> Any:
        self._state.note_effect()
        loss = None
        if closure is not None:
            with self._state.torch.enable_grad():
                loss = closure()
        self._count_of(optimizer).add_one()
        return loss

    def _count_of(self, optimizer: Any) -> _Count:
        count = self._counts.get(optimizer)
        if count is None or count.states is not optimizer.state:  # A load replaces them.
            count = self._counts[optimizer] = _Count(optimizer.state)
        return count

    def _empty_step(self, step: Any, optimizer: Any, /, *args: Any, **more: Any) -> Any:
        self._state.note_effect()
        closure = more.pop("closure", None)
        if closure is None and args and callable(args[0]):
            closure, args = args[0], args[1:]
        if closure is not None:  # It must see the parameters, and may be the job's whole batch.
            with self._state.torch.enable_grad():
                loss = closure()
            args = (lambda: loss, *args)
        run = partial(step, optimizer, *args, **more)

        works = self._works_without_parameters.get(type(optimizer))
        if works is not None:
            return self._without_parameters(optimizer, run) if works else run()
        holders = [vars(optimizer), *optimizer.param_groups]
        before = [dict(each) for each in holders]
        try:
            self._works_without_parameters[type(optimizer)] = True
            return self._without_parameters(optimizer, run)
        except Exception:
            self._works_without_parameters[type(optimizer)] = False
            for holder, saved in zip(holders, before):
                holder.update(saved)  # It may have counted this update before it failed.
            return run()

    def _without_parameters(self, optimizer: Any, run: Callable[[], Any]) -> Any:
        count = self._count_of(optimizer)
        added_before = count.added
        hidden = [(group, group["params"]) for group in optimizer.param_groups]
        for group, _ in hidden:
            group["params"] = []
        try:
            result = run()
        finally:
            for group, parameters in hidden:
                group["params"] = parameters
        if count.added == added_before:  # Else it has called the `step` of a base class.
            count.add_one()
        return result


class _Count:
    """Advances the count of updates that Adam and its like hold in each parameter's state."""

    def __init__(self, states: Any) -> None:
        self.states = states
        self.added = 0
        counted = [each for each in states.values() if isinstance(each, dict) and "step" in each]
        self._with_numbers = [each for each in counted if isinstance(each["step"], (int, float))]
        with_tensors = [each for each in counted if hasattr(each["step"], "add_")]
        self._tensor = with_tensors[0]["step"] if with_tensors else None
        for each in with_tensors:
            each["step"] = self._tensor

    def add_one(self) -> None:
        self.added += 1
        if self._tensor is not None:
            self._tensor.add_(1)
        for each in self._with_numbers:
            each["step"] += 1


def _build_scaler(build: Callable[..., None], scaler: Any, /, *args: Any, **more: Any) -> None:
    """Make a gradient scaler pass everything through, from the job's first update on.

    Which updates it would skip depends on the arithmetic, so a preview shows a run without skips.
    """
    kind = type(scaler)
    if "_lrplan_passes_through" not in vars(kind):
        kind._lrplan_passes_through = True
        around(kind, "scale", lambda _, self, outputs: outputs)
        around(
            kind, "step", lambda _, self, optimizer, *args, **more: optimizer.step(*args, **more)
        )
        around(kind, "unscale_", nothing)
        around(kind, "update", nothing)
    build(scaler, *args, **more)


def _prepare_accelerate(state: DryState, module: Any) -> None:
    def norm(_: Any, accelerator: Any, /, *args: Any, **more: Any) -> Any:
        return state.torch.ones((), device=accelerator.device)

    state.replace(module.Accelerator, "clip_grad_norm_", norm)


def _prepare_deepspeed(state: DryState, module: Any) -> None:
    """Go past DeepSpeed's wrappers of the optimizer, which work on shards of the gradients."""

    def take_step(step: Callable[..., Any], engine: Any, /, *args: Any, **more: Any) -> Any:
        wrapper = engine.optimizer
        if hasattr(wrapper, "optimizer"):
            vars(wrapper).update(step=wrapper.optimizer.step, zero_grad=nothing, overflow=False)
        return step(engine, *args, **more)

    engine_class = module.DeepSpeedEngine
    state.replace(engine_class, "backward", lambda _, engine, loss, *args, **more: loss)
    state.replace(engine_class, "zero_grad", nothing)
    state.replace(engine_class, "_take_model_step", take_step)
