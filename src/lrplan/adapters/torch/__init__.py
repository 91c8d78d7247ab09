"""Any schedule as a PyTorch `LRScheduler`, and the tools that work on a live optimizer."""

from lrplan.core._diagnostics import requires_extra

with requires_extra("torch"):
    from lrplan.adapters.torch._capture import capture
    from lrplan.adapters.torch._range_test import range_test
    from lrplan.adapters.torch._scheduler import Scheduler
    from lrplan.adapters.torch._sweep_result import RangeTest

__all__ = ["RangeTest", "Scheduler", "capture", "range_test"]
