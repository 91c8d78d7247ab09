"""What the parts of the dry run share."""

from __future__ import annotations

from typing import Any, Callable

from .._patching import around


class DryState:
    """Whether the dry run has begun, and what the job has done in it.

    Args:
        optimizers: Returns the optimizers that the job holds.
        on_backward: Is called for each backward pass that is left out.
    """

    torch: Any

    def __init__(
        self, optimizers: Callable[[], list[Any]], on_backward: Callable[[], None]
    ) -> None:
        self.on_backward = on_backward
        self.optimizers = optimizers
        self.is_active = False
        self.effects = 0
        """Counts the backward passes, updates and scheduler steps."""

    def note_effect(self) -> None:
        """Count a side effect. A module whose call has one is always run, and never repeated."""
        self.effects += 1

    def replace(self, owner: Any, name: str, stand_in: Callable[..., Any]) -> None:
        """Have `stand_in(original, *arguments)` take a function's place during the dry run."""

        def choose(original: Callable[..., Any], /, *args: Any, **more: Any) -> Any:
            return stand_in(original, *args, **more) if self.is_active else original(*args, **more)

        around(owner, name, choose)


def nothing(*_: Any, **__: Any) -> None:
    """Stand in for a function that can simply be left out."""
