"""DeepSpeed 0.20.3. Names are the values of `scheduler.type`, and `lr` is the optimizer's rate."""

from lrplan.dialects._deepspeed import _sweeps, _warmups  # noqa: F401 - they register
