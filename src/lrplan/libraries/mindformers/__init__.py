"""MindFormers 1.6, and VisualGLM's `AnnealingLR`. Names are classes, and options their keywords."""

from lrplan.libraries import kit
from lrplan.libraries.mindformers import _annealing, _with_warmup  # noqa: F401 - they register
from lrplan.libraries.mindformers._convert import TARGET
from lrplan.libraries.mindformers._options import ALIASES
from lrplan.libraries.mindformers._trainer import TRAINER

__all__ = ["TARGET", "TRAINER"]

for _alias, _name in ALIASES.items():
    kit.add_alias(f"mindformers.{_alias}", f"mindformers.{_name}")
