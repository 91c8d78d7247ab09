"""Opens the pickles of release 0.2 that hold a `PeakAdvice`.

They name its classes in a package that is now `lrplan.peak`. Only `pickle` imports this module.
"""

import sys

from lrplan.peak import _advice, _sweeps, _trials, _valley

sys.modules[f"{__name__}._advice"] = _advice
sys.modules[f"{__name__}._sweeps"] = _sweeps
sys.modules[f"{__name__}._trials"] = _trials
sys.modules[f"{__name__}._valley"] = _valley
