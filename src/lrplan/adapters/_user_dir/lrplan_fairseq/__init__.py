"""What fairseq imports for `--user-dir`."""

import lrplan.adapters.fairseq  # noqa: F401 - it registers
