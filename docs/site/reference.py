"""A Griffe extension that shows the API as a caller meets it."""

import re
from typing import Any

import griffe

_SESSION = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)


class AsCalled(griffe.Extension):
    """Rewrites what reading the source alone gets wrong."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        """Fence a docstring's examples, which Markdown would take for quotations."""
        if obj.docstring:
            obj.docstring.value = _SESSION.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)

    def on_function_instance(self, *, func: griffe.Function, **_: Any) -> None:
        """Do as `@recipe` does, and drop the annotations, which name private checks."""
        if any(str(decorator.value) == "recipe" for decorator in func.decorators):
            del func.parameters["span"]
            for parameter in func.parameters:
                parameter.annotation = None
            func.returns = "Schedule"
