"""A rate that is a formula of the step."""

from __future__ import annotations

import ast
import math
from typing import Annotated, Any

from lrplan.libraries import kit


@kit.register("python.formula")
def formula(span: kit.Span, *, rate: Annotated[str, kit.formula_text]) -> kit.Curve:
    """An expression in `step`, `total` and `steps_per_epoch`, in Python's syntax."""
    nodes = list(ast.walk(kit.Expression(rate).tree))
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    facts = {"total": span.step(span.end)} if "total" in names else {}
    if "steps_per_epoch" in names:
        facts["steps_per_epoch"] = span.steps_per_epoch(math.ceil)
    numbers: list[Any] = [node.value for node in nodes if isinstance(node, ast.Constant)]
    # Without a run, the largest number in the formula shows how far it is meant to go.
    largest = max([100, *numbers])
    shown = min(math.ceil(1.25 * largest * facts.get("steps_per_epoch", 1)), kit.MAX_STEP)
    curve = kit.sampled_curve(
        kit.Expression(rate, tuple(facts.items())),
        kit.run_steps(span) or shown,
        numbers,
        is_run=bool(span.length),
    )
    return curve.replace(preview_steps=shown, horizon=kit.first_length(facts.get("total")))
