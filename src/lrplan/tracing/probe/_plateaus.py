"""Switching off what acts on a stalled loss, since every loss stalls in a dry run."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable

from ._patching import around_when_imported

_JUDGES = {
    "torch.optim.lr_scheduler:ReduceLROnPlateau.step": "ReduceLROnPlateau",
    "transformers.optimization:GreedyLR.step": "GreedyLR",
    "transformers.trainer_callback:EarlyStoppingCallback.on_evaluate": "EarlyStoppingCallback",
    "lrplan.adapters.torch:Scheduler.observe": "lrplan's Plateau",
    **{
        f"{package}.callbacks.early_stopping:EarlyStopping.{hook}": "EarlyStopping"
        for package in ("lightning.pytorch", "pytorch_lightning")
        for hook in ("on_train_epoch_end", "on_validation_end")
    },
}
"""The calls that judge a metric. The plateaus of timm and fairseq are built on torch's."""


def watch_rate_finders(searched: Callable[[], object]) -> None:
    """Call `searched` when Lightning chooses the rate by the loss, which cannot be switched off."""

    def find(search: Callable[..., Any], /, *args: Any, **more: Any) -> Any:
        searched()
        return search(*args, **more)

    for package in ("lightning.pytorch", "pytorch_lightning"):
        around_when_imported(f"{package}.callbacks.lr_finder:LearningRateFinder.lr_find", find)


def switch_off_plateaus(switched_off: Callable[[str], object]) -> None:
    """Make the frameworks' plateaus and early stopping do nothing, and name each that is used."""
    named = set()

    def leave_out(name: str, /, *_: Any, **__: Any) -> None:
        if name not in named:
            named.add(name)
            switched_off(name)

    for target, name in _JUDGES.items():
        around_when_imported(target, partial(leave_out, name))

    def ask_fairseq(should_stop: Callable[..., bool], config: Any, *args: Any) -> bool:
        if config.checkpoint.patience > 0:
            leave_out("fairseq's --patience")
        return False

    around_when_imported("fairseq_cli.train:should_stop_early", ask_fairseq)
