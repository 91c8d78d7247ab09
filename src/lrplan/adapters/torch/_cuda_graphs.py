"""Refusing to capture a scheduled value in a form that a CUDA graph would freeze."""

from __future__ import annotations

from torch import Tensor
from torch.optim import Optimizer

from lrplan.core import ScheduleError
from lrplan.scheduler import Driver, has_setting, is_rate, setting_of, varies


def require_tensors(optimizer: Optimizer, driver: Driver, *, may_change: bool) -> None:
    """Refuse to capture an update, unless each varying value is a tensor on the weights' device.

    With `may_change`, an edit may come, so even a constant rate counts as varying.
    """
    names = {"lr" if is_rate(name) else name for name, s in driver.schedules.items() if varies(s)}
    if may_change or driver.plateau:
        names.add("lr")
    for group in optimizer.param_groups:
        devices = {weight.device for weight in group["params"]}
        for name in sorted(names):
            value = setting_of(group, name) if has_setting(group, name) and devices else None
            if value is None or (isinstance(value, Tensor) and value.device in devices):
                continue
            raise ScheduleError(
                f"This update is being captured in a CUDA graph, which would freeze {name} at "
                f"{float(value):.6g}. Build the optimizer with {name} as a tensor on the weights' "
                'device, as in AdamW(..., lr=torch.tensor(1e-3, device="cuda"), capturable=True). '
                f"If it takes no tensor for {name}, leave that schedule out, or the update out of "
                "the graph."
            )
