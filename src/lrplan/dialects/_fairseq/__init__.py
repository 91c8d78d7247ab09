"""fairseq 0.12.2. Names are the values of `--lr-scheduler`, and options are its flags."""

from lrplan.dialects._fairseq import _cosine, _epochs, _plateau, _updates  # noqa: F401 - they register
