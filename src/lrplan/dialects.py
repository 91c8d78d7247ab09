"""Opens the pickles of release 0.1 that hold a dialect's plateau.

They name its class in a package that is now `lrplan.libraries`. Only `pickle` imports this module.
"""

import sys

from lrplan.libraries import kit
from lrplan.libraries.transformers import _plateau

sys.modules[f"{__name__}._common"] = sys.modules[f"{__name__}._common._plateau"] = kit
for _name in ("_transformers", "_transformers._greedy"):
    sys.modules[f"{__name__}.{_name}"] = _plateau
