"""transformers 5.27. Names are the values of `lr_scheduler_type`; `lr` is the optimizer's rate."""

from lrplan.dialects._transformers import _cosine, _plain, _plateau, _wsd  # noqa: F401 - they register
