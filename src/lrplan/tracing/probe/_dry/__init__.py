"""The dry run: the job's loop goes on, and its arithmetic is left out.

Nothing here decides a rate. It only makes the calls of a training loop cheap, and keeps their
results in the form that the job expects.
"""

from __future__ import annotations

from typing import Any, Callable

from .._patching import after_import
from . import _loaders, _models, _optimizers, _saves
from ._state import DryState

_READS = ("item", "tolist", "numpy", "__float__", "__bool__")


class DryRun(DryState):
    """Prepares torch when it is imported, and leaves the arithmetic out from `begin` on."""

    has_read_values = False
    """Whether the job has looked at a number that may be frozen, and so may have acted on it."""

    def prepare(self, torch: Any) -> None:
        """Wrap what a job may import by name, or that must be known from its start."""
        self.torch = torch
        _optimizers.prepare(self)
        _loaders.prepare(self)
        _saves.prepare(self)
        after_import("torch._dynamo", _switch_off_compiling)

    def begin(self) -> None:
        """Leave the arithmetic out from now on."""
        self.is_active = True
        _models.repeat_outputs(self)
        tensor_class = self.torch.Tensor
        for name in _READS:
            setattr(tensor_class, name, self._noting_reads(getattr(tensor_class, name)))

    def _noting_reads(self, read: Callable[..., Any]) -> Callable[..., Any]:
        def noted(tensor: Any, *args: Any, **more: Any) -> Any:
            if tensor.is_floating_point() or tensor.dtype is self.torch.bool:
                self.has_read_values = True
            return read(tensor, *args, **more)

        return noted


def _switch_off_compiling(dynamo: Any) -> None:
    """Compiling takes minutes, and only the first updates would gain by it."""
    if hasattr(dynamo, "set_stance"):
        dynamo.set_stance("force_eager")
    else:  # Before torch 2.6
        dynamo.config.disable = True
