"""timm 1.0.32. Names are the classes of `timm.scheduler`, and `lr` is the optimizer's rate."""

from lrplan.dialects._timm import _cyclic, _steps, _wsd  # noqa: F401 - they register
