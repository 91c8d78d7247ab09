"""torch 2.13. Names are the classes of `torch.optim`, and `lr` is the optimizer's rate."""

from lrplan.dialects._torch import _entries, _plateau  # noqa: F401 - they register
