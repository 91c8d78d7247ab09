"""Models that return their last output, in place of computing one."""

from __future__ import annotations

import weakref
from collections import deque
from contextlib import nullcontext
from functools import partial
from typing import Any, Callable

from .._patching import around, around_when_imported
from ._repeats import Repeats
from ._state import DryState, nothing


def repeat_outputs(state: DryState) -> None:
    """Make every model of the job repeat its outputs from now on."""
    torch = state.torch
    models = _Models(state)
    around(torch.nn.Module, "__call__", models.call_module)
    around(torch.nn.Module, "train", models.set_mode)
    around(torch.nn.Module, "zero_grad", nothing)
    around(torch.nn.parallel.DistributedDataParallel, "forward", _without_collectives)
    # These are no modules, and take time in proportion to the size of the model or its vocabulary.
    around(torch.nn.functional, "cross_entropy", models.call_function)
    around_when_imported(
        "transformers.generation.utils:GenerationMixin.generate", models.call_function
    )
    around_when_imported("transformers.trainer:Trainer.floating_point_ops", lambda *_, **__: 0)


def _without_collectives(forward: Any, module: Any, /, *args: Any, **more: Any) -> Any:
    with module.no_sync():
        return forward(module, *args, **more)


class _Models:
    """Runs a model once for each form of its arguments, and then repeats that output.

    A model is the outermost module that has parameters, and does nothing but compute its output.
    One that does more, such as counting its calls, is always run, and its children are the models.
    """

    def __init__(self, state: DryState) -> None:
        self._state = state
        self._torch = state.torch
        self._outputs = Repeats(state.torch)
        self._is_model: dict[int, tuple[weakref.ref[Any], bool]] = {}
        self._is_computing = False
        self._last_mode: tuple[weakref.ref[Any], bool] | None = None

    def call_module(self, call: Any, module: Any, /, *args: Any, **more: Any) -> Any:
        if self._is_computing or not self._may_repeat(module):
            return call(module, *args, **more)
        key = module.training, self._key(args, more)
        if repeat := self._outputs.find(module, key):
            return repeat()

        before = self._side_effects(module)
        output = self._compute(partial(call, module, *args, **more))
        if self._side_effects(module) != before:
            self._is_model[id(module)] = weakref.ref(module), False
            return output
        return self._outputs.keep(module, key, output)()

    def call_function(self, function: Any, /, *args: Any, **more: Any) -> Any:
        if self._is_computing:
            return function(*args, **more)
        key = self._key(args, more)
        repeat = self._outputs.find(function, key)
        if repeat is None:
            output = self._compute(partial(function, *args, **more))
            repeat = self._outputs.keep(function, key, output)
        return repeat()

    def set_mode(self, train: Any, module: Any, mode: bool = True) -> Any:
        """Leave out a `train()` that repeats the last. The Trainer calls it at each step."""
        last = self._last_mode
        if last and last[1] == mode == module.training and last[0]() is module:
            return module
        result = train(module, mode)
        self._last_mode = weakref.ref(module), mode
        return result

    def _key(self, args: Any, more: Any) -> Any:
        torch = self._torch
        modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.jit.is_tracing()
        return modes, self._outputs.form_of(args), self._outputs.form_of(more)

    def _may_repeat(self, module: Any) -> bool:
        known = self._is_model.get(id(module))
        if known is None or known[0]() is not module:
            is_wrapper = isinstance(module, self._torch.nn.parallel.DistributedDataParallel)
            has_parameters = next(module.parameters(), None) is not None
            is_model = has_parameters and not (is_wrapper or any(map(_must_run, module.modules())))
            known = self._is_model[id(module)] = weakref.ref(module), is_model
        # Under DDP, Lightning puts `training_step` in the place of `forward`.
        return known[1] and not ("forward" in vars(module) and hasattr(module, "training_step"))

    def _compute(self, run: Callable[[], Any]) -> Any:
        """Run for real, without keeping the activations, which no backward pass will need."""
        hooks = getattr(getattr(self._torch.autograd, "graph", None), "saved_tensors_hooks", None)
        self._is_computing = True
        try:
            with hooks(nothing, nothing) if hooks else nullcontext():
                return run()
        finally:
            self._is_computing = False

    def _side_effects(self, module: Any) -> list[Any]:
        """List the counters that a call may change, and that a schedule could depend on."""
        effects: list[Any] = [self._state.effects]
        for each in module.modules():
            values = vars(each).values()
            effects += [value for value in values if type(value) in (int, float)]
            effects += [len(value) for value in values if isinstance(value, (list, dict, deque))]
        for name, buffer in module.named_buffers():
            if buffer.numel() == 1 and not name.endswith("num_batches_tracked"):
                # By its bits, since reading a float would count as the job's reading of a loss.
                effects.append(int(buffer.float().view(self._torch.int32)))
        return effects


def _must_run(module: Any) -> bool:
    """Return whether a call of a module passes something on by another way than its output.

    A hook may collect features. A shard gathers its weights, which all ranks must do or none.
    """
    if type(module).__name__ == "FullyShardedDataParallel":
        return True
    homes = (getattr(hook, "__module__", None) or "" for hook in module._forward_hooks.values())
    # These two only make an output ask for a gradient, or collect what the model then returns.
    return any(not home.startswith(("transformers.", "peft.")) for home in homes)
